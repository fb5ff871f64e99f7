"""Words that say nothing about what a query is after. English comes first, and so wins a tie."""

STOP_WORDS = {
    "en": "a about also an and any are as at be been being but by can could did do does for from had has have "
    "how i if in into is it its many may me much must my no not of on or our should so some such than that the "
    "their them then there these they this those to was we were what when where which who whom whose why "
    "will with would you your",
    "de": "aber als am an auch auf aus bei bis das dass dem den der des die durch ein eine einem einen einer "
    "eines er es für gibt haben hat hatte ich im in ist kann man mein meine mit nach nicht oder sich sie sind "
    "über um und viele vom von vor wann war waren warum was welche welchem welchen welcher welches wer werden "
    "wie wir wird wo wurde wurden zu zum zur",
    "es": "a al como con cuál cuáles cuándo cuántas cuánto cuántos de del dónde el en era es esta este fue ha la "
    "las lo los mi no o para por puedo que quién se son su sus un una y",
    "fr": "à au aux avec ce combien comment dans de des du elle en est et il je la le les ma mes mon ne on ou "
    "par pas pour pourquoi quand que quel quelle quelles quels qui sa se ses son sont sur un une",
    "it": "a al alla che chi come con cosa da dei del della delle di dove e gli i il in la le lo mio nel nella "
    "non o per perché posso quale quali quando quanti si sono su un una",
    "nl": "aan als bij dat de die dit een en er heeft het hoe hoeveel ik in is kan met mijn naar niet of om op "
    "te van voor waar waarom wanneer was wat welke werd wie wordt zijn",
    "pl": "a co czy dla dlaczego do gdzie i ile jak jaka jaki jakie jest kiedy kto który na nie o od po przez "
    "są się to w z za że",
    "pt": "a ao as com como da das de do dos e em foi meu na não no o onde os ou para por posso qual quando "
    "quantos que quem são se um uma",
    "ru": "а был была были было в во где для до за и из или к как какая какие каким какое какой когда кто ли "
    "на не о от по почему с сколько у что это я",
    "ar": "أن أو أي أين إلى التي الذي على عن في كان كانت كم كيف لا لماذا ما ماذا متى مع من هذا هذه هل هو هي و",
    "fa": "آن آیا از است این با برای به چرا چطور چگونه چه چیست در را کجا که من و یا یک",
    "hi": "और कब कहाँ का कि कितने किस की के कैसे को कौन क्या क्यों गया था थी थे ने पर में यह लिए से है हैं",
}
