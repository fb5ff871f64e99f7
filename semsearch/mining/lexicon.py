"""The words that carry facts, in the languages whose duplicates can be checked. All are in lower case."""

import regex

LANGUAGES = ("en", "de", "es", "fr", "it", "nl", "pl", "pt", "ru", "zh", "ja", "fa")
CASELESS = ("zh", "ja", "fa")

NEGATIONS = frozenset(
    """not no never none nobody nothing nowhere neither nor without cannot non cant dont doesnt didnt isnt
    arent wasnt wont hardly unless except nicht kein keine keinen keinem keiner keines nie niemals niemand
    nichts ohne weder nein nunca jamás nadie nada ningún ninguna ninguno ni sin tampoco pas ne jamais aucun
    aucune rien sans mai nessun nessuno nessuna niente nulla senza né niet geen nooit niets nergens zonder
    nigdy nikt nic żaden żadna żadne żadnych bez ani não nenhum nenhuma ninguém sem nem не нет ни никогда
    никто ничего нельзя без نه هرگز هیچ بدون غیر عدم""".split()
)
NEGATING_FORM = regex.compile(
    r"n't$|^n'|^[不没沒无無非未别別勿否禁]$|^(ない|なかっ|なく|ません|ず)$|"
    r"^ن(می|یست|دار|داشت|کن|کرد|باید|شد|شو|بود|خواه|توان|رفت|ده|داد|باش|یامد|گیر|گرفت|زد|خور|دید|رسید)"
)
NEGATING_PREFIXES = "un in im il ir dis non de des dé an a on nie не без бес ن نا بی غیر".split()

# Each line counts up from two. The word for one is also an article, and is left out.
_COUNTING = """
two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen
zwei drei vier fünf sechs sieben acht neun zehn elf zwölf dreizehn vierzehn fünfzehn sechzehn siebzehn achtzehn neunzehn
dos tres cuatro cinco seis siete ocho nueve diez once doce trece catorce quince dieciséis diecisiete dieciocho
deux trois quatre cinq six sept huit neuf dix onze douze treize quatorze quinze seize
due tre quattro cinque sei sette otto nove dieci undici dodici tredici quattordici quindici sedici diciassette diciotto
twee drie vier vijf zes zeven acht negen tien elf twaalf dertien veertien vijftien zestien zeventien achttien negentien
dwa/dwie/dwóch trzy/trzech cztery/czterech pięć/pięciu sześć/sześciu siedem/siedmiu osiem/ośmiu dziewięć dziesięć
dois/duas três quatro cinco seis sete oito nove dez onze doze treze catorze quinze dezesseis dezessete dezoito dezenove
два/две/двух/двое три/трех/трое четыре/четырех пять/пяти шесть/шести семь/семи восемь/восьми девять/девяти десять/десяти
دو سه چهار پنج شش هفت هشت نُه ده یازده دوازده سیزده چهارده پانزده شانزده هفده هجده نوزده
二/两/兩 三 四 五 六 七 八 九 十
second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth
"""
NUMBERS = {
    word: str(value)
    for line in _COUNTING.strip().splitlines()
    for value, forms in enumerate(line.split(), 2)
    for word in forms.split("/")
}
OTHER_NUMBER = regex.compile(
    r"^(zero|half|twice|double|dozen|(twen|thir|for|fif|six|seven|eigh|nine)ty|hundred|thousand|[mb]illion|trillion|"
    r"(.*(zwan|vier|fünf|sech|sieb|acht|neun)zig)|.*(ßig|hundert|tausend|honderd|duizend|naście|dziest[a-z]*|dzieści[a]?|dziesiąt|cientos|cento[s]?)|"
    r"(twin|der|veer|vijf|zes|zeven|tach|negen)tig|veint.*|vingt|trente|(quar|cinqu|soix)ante|cent|cien|mil|mille|mila|"
    r"(tre[i]?|[cq]uar[ae]|cin[cq]u[ae]|ses+[ae]|set+[ae]|och[e]|oit[e]|ottan|noven|novan)n?ta|venti|vinte|trinta|cem|"
    r"mill[oóia].*|milh.*|mili[oa].*|miljo.*|sto|tysi.*|.*дцат.|.*десят|сорок|сто|.*сот|тысяч.*|милли[оа].*|"
    r"بیست|سی|چهل|پنجاه|شصت|هفتاد|هشتاد|نود|صد|هزار|میلیون|میلیارد|[零百千万萬亿億半])s?$"
)

# Words of which one can stand in for another, and change the fact without changing the subject.
CONTRASTS = frozenset(
    """before after above below over under more less fewer most least min max minimum maximum first last next
    previous today tomorrow yesterday always sometimes left right north south east
    west up down increase decrease enable disable import export upload download buy sell start stop open
    close true false monday tuesday wednesday thursday friday saturday sunday daily weekly monthly yearly
    who when where why vor nach über unter mehr weniger heute morgen gestern antes después más menos hoy
    mañana ayer avant après plus moins demain hier prima dopo più meno oggi domani ieri na meer minder
    vandaag gisteren przed po więcej mniej dziś jutro wczoraj depois mais hoje amanhã ontem до после более
    менее больше меньше сегодня завтра вчера قبل بعد بیشتر کمتر امروز فردا دیروز 前 后
    後 上 下 左 右 多 少 今 明 昨 买 卖
    开 关 lunes martes miércoles jueves viernes sábado domingo lundi mardi mercredi jeudi vendredi samedi
    dimanche lunedì martedì mercoledì giovedì venerdì sabato domenica maandag dinsdag woensdag donderdag
    vrijdag zaterdag zondag poniedziałek wtorek środę czwartek piątek sobotę niedzielę segunda terça quarta
    quinta sexta понедельник вторник среду четверг пятницу субботу воскресенье شنبه یکشنبه دوشنبه سهشنبه
    چهارشنبه پنجشنبه جمعه""".split()
)
# The same, among words too small to be compared by meaning. One must stand in for another of its own group.
CHOICES = [
    [set(side.split()) for side in line.split("|")]
    for line in (
        "and und y et en e и و 和 | or oder o ou lub или یا 或",
        "to into | from",
        "on | off",
        "must muss müssen debe doit deve moet musi должен باید | can may kann darf puede peut può pode mag może может",
    )
]
JOINERS = frozenset("and or und oder y o et ou e en i lub oraz и или و یا 和 或 与 と や , 、".split())
