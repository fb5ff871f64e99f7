"""Pairs that embed alike, written by a model. The guard alone must tell them apart, whatever their cosine."""

import pytest

from semsearch.choices import JUDGE_MODEL
from semsearch.devices import Hardware
from semsearch.mining.facts.claims import TRANSLATION, Judge, objections
from tests.helpers import filler

# In each line, what stands in braces is one text's wording and then the other's.
DIFFERENT = """
Orders placed before {8|7} am ship today.
Orders placed before 8 {am|pm} ship today.
Orders placed {before|after} 8 am ship today.
The limit is {10|100} MB.
The limit is 10 {MB|GB}.
the limit is 10 {mb|gb}
The limit is {1.5|15} percent.
The fee is {$|€}20 a month.
Take {.5|5} mg daily.
What is 12 {*|/} 4?
Check if x {!=|=} y.
You need a passport {and|or} a visa.
You {must|can} pay in advance.
It was {-5|5} degrees outside.
You can bring {two|three} guests.
You can bring {one guest|two guests}.
How do I migrate from {MySQL to Postgres|Postgres to MySQL}?
Cheap flights {from Paris to|to Paris from} London
Cheap flights {from|to} Paris in the summer
The {dog bit the man|man bit the dog}.
I would like some {chocolate milk|milk chocolate}.
Smoking is {allowed|not allowed} here.
Smoking {is|isn’t} allowed here.
This bridge is {safe|unsafe} for trucks.
{Cats are allowed and dogs are not|Cats are not allowed and dogs are}.
{Alice|Maria} approved the budget yesterday.
How do I learn {C|C++} quickly?
What is included in plan {A|B}?
How do I {enable|disable} the firewall?
how do i get a visa for {austria|australia}?
Die Lieferung dauert {drei|vier} Tage.
Das Rauchen ist hier {erlaubt|nicht erlaubt}.
Der Zug fährt von {Berlin nach Hamburg|Hamburg nach Berlin}.
{Der Hund beißt den|Den Hund beißt der} Mann.
El envío tarda {tres|cuatro} días.
{Se|No se} permite fumar aquí.
La oficina de {Madrid|Sevilla} cierra hoy.
La livraison prend {vingt|trente} jours.
Il {est|n'est pas} permis de fumer ici.
Le bureau est fermé le {lundi|mardi}.
La consegna richiede {due|tre} giorni.
Qui {è|non è} permesso fumare.
De levering duurt {twee|drie} dagen.
Roken is hier {toegestaan|niet toegestaan}.
Dostawa trwa {dwa|trzy} dni.
Palenie {jest|nie jest} tutaj dozwolone.
Palenie jest tutaj {dozwolone|niedozwolone}.
Pociąg jedzie z {Warszawy do Krakowa|Krakowa do Warszawy}.
A entrega demora {dois|três} dias.
{É|Não é} permitido fumar no escritório.
Доставка занимает {два|три} дня.
Здесь {можно|нельзя} курить.
Поезд идёт из {Москвы в Казань|Казани в Москву}.
送货需要{三|五}天。
这里{可以|不可以}吸烟。
从{北京到上海|上海到北京}的火车几点出发？
{北京|南京}的办公室今天关门。
{王伟|李娜}昨天批准了预算。
配送には{3|5}日かかります。
ここではたばこを{吸えます|吸えません}。
{東京から大阪|大阪から東京}までの電車は何時ですか。
{田中|佐藤}さんが予算を承認しました。
ارسال سفارش {۳|۵} روز طول می‌کشد.
ارسال سفارش {سه|پنج} روز طول می‌کشد.
سیگار کشیدن در اینجا مجاز {است|نیست}.
این برنامه روی گوشی من کار {می‌کند|نمی‌کند}.
قطار از {تهران به شیراز|شیراز به تهران} می‌رود.
دفتر ما در {تهران|شیراز} امروز بسته است.
{علی|رضا} دیروز بودجه را تصویب کرد.
Det är {tillåtet|inte tillåtet} att röka här.
Bu uygulama telefonumda {çalışıyor|çalışmıyor}.
Tato aplikace mi {funguje|nefunguje}.
여기서 담배를 피울 수 {있습니다|없습니다}.
{I sent you|You sent me} the file.
{He owes her|She owes him} money.
What celebrity do {I|you} look like?
{Will honey cure|Is honey bad for} a sore throat?
The laser gives 5 {mW|MW}.
The link runs at 100 {Mb|MB}/s.
The board is {6"|6'} long.
The blood type is {AB-|AB}.
Store it at {–20|20} °C.
The balance is {($500)|$500}.
The link runs at 64 {kbps|kBps}.
Run git branch {-d|-D} to delete it.
Delete {./build|/build} first.
It runs if {a && b|!a && b}.
{No, refunds|No refunds} are allowed.
The tank holds {CO|Co} and water.
The room has 10 {m²|m³}.
It holds {10²|102} items.
The error is {10⁻³|10³}.
The letter came from {Иванов|Петров} yesterday.
The meeting with {王伟|李娜} is on Friday.
"""
SAME = """
How {do|can} I reset my password?
{HOW DO I RESET MY PASSWORD|how do i reset my password?}
The limit is {1,000|1000} requests a day.
{In 2009 he moved to Boston|He moved to Boston in 2009}.
We ship to {France and Spain|Spain and France}.
You {cannot|can't} park here.
Wie {kann ich mein Passwort zurücksetzen|setze ich mein Passwort zurück}?
¿Cómo {puedo cambiar|cambio} mi contraseña?
Comment {puis-je changer|changer} mon mot de passe ?
Come {posso cambiare|cambio} la mia password?
Hoe {kan ik mijn wachtwoord wijzigen|wijzig ik mijn wachtwoord}?
Jak {mogę zmienić|zmienić} moje hasło?
Como {posso mudar|mudo} a minha senha?
Как {мне изменить|изменить} мой пароль?
我{怎么|如何}修改我的密码？
パスワードを変更する方法を{教えてください|教えて}。
{چگونه|چطور} رمز عبور خود را تغییر دهم؟
Det är tillåtet att röka här{.|!}
The office opens at 8 {am|AM}.
How do I apply for a visa for the {USA|usa}?
"""


def both(line):
    start, rest = line.split("{")
    choices, end = rest.split("}")
    return [start + choice + end for choice in choices.split("|")]


@pytest.fixture(scope="module")
def objection():
    judge = Judge(JUDGE_MODEL, Hardware(), False)
    return lambda *pair, **options: objections([pair], judge, **options)[0]


@pytest.mark.parametrize("line", DIFFERENT.strip().splitlines())
def test_different_facts_are_objected_to(objection, line):
    assert objection(*both(line))
    assert objection(*both(line)[::-1])


@pytest.mark.parametrize("line", SAME.strip().splitlines())
def test_the_same_in_other_words_passes(objection, line):
    assert objection(*both(line)) is None


def test_a_translation_passes_only_when_asked_and_with_the_same_numbers(objection):
    english, german = "The parcel arrives in 3 days.", "Das Paket kommt in 3 Tagen an."
    assert objection(english, german) == TRANSLATION
    assert objection(english, german, translations=True) is None
    assert objection(english, german.replace("3", "4"), translations=True) == "the numbers differ: 3 / 4"


@pytest.mark.parametrize("separator", [" ", "\n\n"])
@pytest.mark.parametrize(
    ("one", "other", "passes"),
    [
        ("The board approved the memo.", "A clerk shredded every ledger.", False),
        ("Payment is due.", "Payment is not due.", False),
        ("", "The board resigned.", False),
        ("How do I reset my password?", "How can I reset my password?", True),
    ],
)
def test_long_texts_are_judged_by_what_differs(objection, separator, one, other, passes):
    body = separator.join(filler(300))
    assert (objection(f"{body} {one}", f"{body} {other}") is None) == passes


def test_a_number_word_of_another_language_is_no_number(objection):
    assert "numbers" not in (objection(*both("The invoice is {due|payable} on Friday.")) or "")


def test_a_translation_with_another_meaning_does_not_pass(objection):
    assert objection("Smoking is allowed in the office.", "Im Büro ist das Rauchen verboten.", translations=True)


def test_a_unit_counts_in_a_long_text_too(objection):
    body = " ".join(filler(30))
    assert objection(*both(f"{body} It gives 5 {{mW|MW}}. {body}")) == "the units differ: 5 mW / 5 MW"
