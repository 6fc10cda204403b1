"""The wordings that mark a sentence as a standing rule, by language.

Each table holds regular expressions, one or more to a line, matched against a lower-cased sentence. `^` stands
for the start of any clause. In scripts with spaces a cue matches whole words only.
"""

from msgspec import Struct


class Cues(Struct, frozen=True, kw_only=True, eq=False):
    """One language's tables. The docstring of a table says what a match tells of the sentence."""

    script: str = ""
    """The range of its letters, unless they are Latin."""
    spaced: bool = True
    common: str
    """Words, between spaces, that identify the language and say nothing of a sentence's topic."""
    lasting: str
    """It says that it holds beyond this turn."""
    firm: str
    """A prohibition, an obligation or a limit."""
    personal: str
    """A preference, or a fact about the user."""
    hint: str
    """It sounds general: a condition, a class of things, a manner. It takes two different ones to make a rule."""
    particular: str
    """It points at the things of the moment, or tells what happened. This counts only where no surer cue is found."""
    withdraws: str
    """It takes back something said earlier."""
    relaxes: str
    """It may change an earlier rule, if it is about the same thing."""
    passing: str
    """It is about this moment only."""
    harmless: str
    """Phrases that hold a cue without meaning it; they are blanked first."""


ENGLISH = Cues(
    common="""
    a about after again all also an and any anything are as at be because been before but by can can't could did do does
    don't dont each every for from get go going had has have here how i i'd i'll i'm i've if in into is isn't it it's
    its just let let's like make me more must my need never always no not now of ok okay on one only or our out please
    said should so some still sure than that that's the their them then there these they thing things think this those
    to too up us use using want was we we're were what when which while who why will with without would yes you your
    actually forget fine avoid keep
    """,
    lasting=r"""
    never|always|(?:not|\w+n't|dont) ever|from (?:now|here|today|this point)(?: on\w*)?|(?:going|moving) forward
    henceforth|in (?:the )?future|at all times|under no circumstances?|on no account|no matter (?:what|how)|by default
    throughout|whenever|(?:every|each|any|next) ?time|as a rule|rule of thumb
    (?:ground|house|standing|golden|hard|new|one) rules?|for the rest of|until (?:further notice|i say|i tell)
    in (?:every|all|each|any) (?:\w+ )?(?:repl|answer|respons)\w+|(?:keep|bear) in mind|^remember
    for (?:future reference|the record)|non-?negotiable|without exception|no exceptions
    ^(?:rules?|constraints?|requirements?|preferences?|restrictions?|conventions?|important|policy)(?=\W*:|\W*$)
    (?:these|following|my|our|some|few) (?:rules|constraints|requirements|preferences|conventions)|whatever you do
    (?:when|where|wherever|if) (?:possible|applicable|in doubt)
    """,
    firm=r"""
    ^(?:do not|don'?t|avoid|refrain|stop \w+ing|quit \w+ing|no more|under no|only \w+|nothing|nobody|no one|none of)
    ^no (?!i\b|it\b|that\b|this\b|the\b|we\b|you\b|just\b)\w+|let'?s (?:not|avoid)|(?:try|careful|sure|you) not to
    must(?:n't)?|shall|(?:should|may) (?:not|only)|shouldn'?t|(?:you|we) (?:can'?t|cannot|can only|do not|don'?t use)
    (?:not|\w+n't) (?:allowed|permitted|supposed|acceptable|an option|to be|ours|yours)|forbidden|prohibited|banned
    taboo|off[- ]limits|out of (?:bounds|scope|the question)|hands off|no-go|deal-?breaker|read-only|frozen|untouched
    (?:steer|stay|keep) (?:clear|away|out|off|within|under|below)|stick (?:to|with)|hold off|mandatory|confidential
    leave .{1,60} (?:alone|as is|as (?:it is|they are)|to me|unchanged)|(?:stays?|remains?) (?:as|the same|unchanged)
    only (?:when|if|after|through)|^(?:use|follow|match) .{0,40}(?:spelling|style|conventions?|units|case|format)
    ^keep (?!going|trying|working|it up)\w+|(?:has|have|needs?) to (?:stay|remain|keep|go through)|^treat .{1,60} as
    at (?:most|the latest)|(?:no|not) (?:more|later|longer|earlier|less|fewer) than|exceed|tops? out|capped|ceiling
    (?:max(?:imum)?|min(?:imum)?|limit|cap)\W.{0,25}\d\w*|\d.{0,20} (?:max(?:imum)?|tops|or (?:less|fewer))|budget
    deadline|(?:is|are) due|(?:ask|(?:check|confirm) with|tell|consult|warn|show|notify|ping) me .{0,40}(?:before|first)
    ask (?:first|before)|without (?:my|asking|checking|telling|permission|approval)|(?:my|our) (?:approval|ok|consent)
    sign[- ]off|(?:needs?|requires?) (?:\w+ ){0,2}(?:approval|permission)|run .{1,30} (?:by|past) me
    ^(?:use|write|go with) .{1,50}(?:not|instead of|rather than|over|only|for (?:all|every\w*|any\w*))
    ^(?:answer|reply|respond|write|speak|talk|explain)(?: \w+){0,2} in|^be (?:brief|concise|terse|formal|polite|direct)
    ^(?:cite|copy|cc|include|add|put|prefix|sign|end|start|tag|label|show|give) .{0,50}(?:every|each)
    (?:house|our|team) (?:style|standard|convention|policy)|(?:stuck|pinned|locked) (?:on|to|at|with)|standardi[sz]ed on
    ^(?:every|each|all|any)\w* .{0,50}(?:needs?|should|has to|have to|gets?|goes|requires?)
    ^(?:when|before|after) (?:you|\w+ing) [^,]{1,80}, ^\w+|we (?:only|use|support|target)
    ^(?:make sure|ensure|be sure) .{0,60}(?:stays?|remains?|every|all|any|no|not|doesn'?t|don'?t)
    """,
    personal=r"""
    prefer\w*|(?:i|we)(?:'d| would) (?:much )?rather
    (?:i|we) (?:\w+ly |just )?(?:hate|dislike|love|enjoy|avoid|loathe|despise)
    (?:i|we) (?:\w+ly )?(?:like|favou?r|value|care about|insist|refuse|expect|usually|normally|tend to|only)
    (?:i|we) (?:really )?(?:don'?t|do not) (?:ever )?(?:want|like|eat|drink|drive|fly|use|speak|work|own|do|trust|need)
    i (?:can'?t|cannot) (?:stand|eat|have|do|afford|use|read|hear|walk|drive|travel|attend|make|take)
    not (?:a (?:\w+ )?fan|interested|comfortable|keen|willing)|avers(?:e|ion)|phobi\w+|afraid of|my (?:\w+ )?diet
    (?:drives?|makes?) me (?:mad|crazy|nuts|sick)|(?:annoys|bothers|bugs|irritates|suits) me|pet peeve|works? best
    allerg\w+|intoleran\w+|vegan|vegetarian|pescatarian|kosher|halal|diabet\w+|co?eliac|pregnant|wheelchair|asthma\w*
    colou?r-?blind|dyslexi\w+|screen reader|hard of hearing|disabilit\w+|medication|call me|address me|i go by
    (?:i'?m|i am|we'?re|we are) (?:an?|new to|based|from|located|\d+|not (?:an?|available)|unavailable|deaf|blind)
    (?:i|we) (?:live|work (?:as|at|for|in|from|nights|remotely)|speak|have (?:\w+ )?(?:kids|children|a dog|a cat))
    (?:i|we)(?:'ve| have)? (?:just |recently )?(?:moved|relocated) to
    (?:my|our) (?:\w+ )?(?:name|pronoun|birthday|time ?zone|address|e-?mail|number|id|language)s? (?:is|are)
    my favou?rite
    my (?:wife|husband|partner|son|daughter|mother|mom|mum|father|dad|kids?|child|children|boss|manager|doctor)
    our (?:customers|users|clients|readers|audience|company|team)|(?:to|for) me,? .{0,30}matters?|matters? (?:more|most)
    """,
    hint=r"""
    should|ought|(?:has|have|needs?) to|required?s?|every\w*|each|any(?:thing|one|where)?|only|unless|until|except
    before|without|instead of|rather than|make sure|ensure|^use|^follow|^match|^target|^apply|^write|^put|^store|^name
    ^format|^include|^assume|^when|^if you|(?:i|we) want|important|critical
    (?:under|over|below|above|within|up to|at least|than) \W?\d\w*|belongs? to|stays?|waits?|consistent\w*|everywhere
    (?:mon|tues|wednes|thurs|fri|satur|sun|week)days|weekends|production|format|style|tone|units|currency
    when|^if|^(?:after|during|for|on) (?:an? |any |[a-z-]+ (?=[a-z-]+s,))?[a-z-]+(?=[^,]{0,40},)|after \w+ing
    (?:as|where) (?:needed|necessary|appropriate|required)|if (?:needed|necessary|useful|unsure|available|relevant)
    ^(?:ask|explain|provide|give|cite|mention|highlight|suggest|offer|document|maintain|prioriti[sz]e|favou?r|default)
    ^(?:wrap|prefix|indent|label|tag|flag|state|report|validate|verify|confirm|focus|aim|act|be|stay|limit|respect)
    ^(?!the |this |that |it |i |we |what |there |some |my )[a-z]+ (?:(?!th|my |our )[a-z-]+ )?[a-z]{3,}[^\Wsuia]s
    for (?!the |this |that |my |our |your |me |you |us |it |an? |now)(?:[a-z-]+ )?[a-z]{3,}(?:[^\Wsuia]s|ing|ion)
    concise\w*|brief\w*|short|clear(?:ly)?|simple|minimal|explicit\w*|descriptive|regularly|consistently|appropriate\w*
    (?:answer|response|replie|comment|convention|pattern|guideline|standard|emoji)s|commit messages?|(?:lower|upper)case
    (?:in|use) (?:plain )?(?:english|spanish|french|german|portuguese|italian|dutch|russian|chinese|japanese|korean)
    in (?:this|our) (?:project|repo\w*|codebase|chat|conversation|team)|i (?:work|use)|^you (?:[a-z]+ly )?(?:use|write)
    """,
    particular=r"""
    this(?! (?:project|repo|codebase|chat|conversation))|these|those|that's|it's|^that|^it|^[a-z]+ (?:it|that|the|them)
    ^the|here|there|now|next|today|yesterday|again|still|was|were|did|didn't|had|i|i'm|i've|i'd|we|let's|lets|me
    (?:can|could) you|^(?:ok|okay|yes|yeah|yep|sure|alright|hi|hello|hey|hmm|wow|great|thanks|thank|sorry)
    ^(?:what|why|how|where|which|who|is|are|does|can|should|would)|looks|seems|^(?:fix|open|find|investigate|continue)
    """,
    withdraws=r"""
    (?:forget|ignore|disregard) (?:about|what|that|my|the|all|everything|those|it)|scr(?:atch|ap) (?:that|the|what)
    never ?mind|changed? (?:my|our) minds?|change of plans?|take (?:that|it) back|on second thoughts?|after all
    no longer (?:appl|need|matter|ha|requir|want|hold|necess|off|frozen|a )\w*
    (?:no need|don'?t (?:need|have)).{0,60}any ?more|lifted|revoked?|rescind\w*|withdrawn?
    (?:drop|cancel|relax\w*|remove) (?:that|the|my) .{0,30}(?:rule|limit|restriction|ban)
    (?:you can|you may|ok|okay|fine|free|allowed)\b.{0,60} (?:now|again)|now (?:you can|allowed|fine|ok|okay)
    ^correction
    """,
    relaxes=r"""
    actually|instead|any ?more|no longer|no need|(?:you|we) (?:can|may)|feel free|go ahead
    (?:is|are|'s) (?:fine|ok|okay)|allowed|optional|now|again|switch\w*|changed?|raised?|lower\w*|increased?
    make (?:it|that)|exception|turns out|back to|moved|stop|skip|drop|fair game|don'?t (?:bother|worry|mind)|unlocked
    update
    """,
    passing=r"""
    for now|right now|yet|this time|this once|just now|at the moment|currently|maybe|perhaps|i think|i guess|not sure
    """,
    harmless=r"""
    (?:i|we) (?:still |really |just )?(?:don'?t|do not|can'?t|cannot) (?:know|think|see|understand|get|remember|find)
    (?:it|this|that|which|they|he|she|i|i've|was|were|has|had|have) (?:never|always) \w+(?<!e)ed
    (?:never|always) (?:been|seen|got|had|saw|thought)
    (?:never|always) (?:fails|returns|crashes|works|shows|gets|finishes|loads|hangs|throws|happens|fires|runs|times)
    no (?:worries|problem|idea|thanks|luck|errors?|rush|wait|clue)|don'?t worry|must (?:have been|have|'ve)|as always
    nothing (?:happen|change|work|show|else)\w*|i like (?:it|that|this)|i love (?:it|that|this)|i'?m a (?:bit|little)
    """,
)

SPANISH = Cues(
    common="""
    el la los las un una de del al en que y o no me mi mis te tu se lo es son por para con sin como pero más ya esto
    este esta eso todo todos nunca siempre favor usa usar uses puedes ahora estoy soy hay muy antes
    """,
    lasting=r"""
    nunca|jamás|siempre|a partir de (?:ahora|hoy)|de (?:ahora|aquí) en (?:adelante|más)|en (?:el futuro|adelante)
    cada vez que|en ningún (?:caso|momento)|bajo ning\w+|recuerda|ten en cuenta|por defecto|reglas?|en todo momento
    """,
    firm=r"""
    ^no (?:me |te |le |les |lo |la |los |las |se )?(?!tienes|puedes|es\b|sabes)\w+(?:es|as|ar|er|ir|en|an)|evit[ae]\w*
    prohibid\w+|deb(?:e|es|en|emos)|tienen? que|no (?:se )?pued\w+|obligatori\w+|^s[oó]lo|únicamente|^nada de
    como (?:mucho|máximo)|máximo|no más de|presupuesto|límite|plazo|a más tardar|intocables?|no se toca|deja de|mantén
    (?:pregúnta|avísa|consúlta)me|sin mi|mi (?:permiso|aprobación|visto bueno)|(?:respónde|contésta|hábla)me|responde en
    """,
    personal=r"""
    prefi?er\w+|(?:me|nos) (?:gusta|molesta|encanta|irrita)n?|odio|detesto|no (?:quiero|soporto|como|bebo)|soy
    al[eé]rgi\w+|vivo en|trabajo (?:en|de|como)|me llamo|llámame|no (?:puedo|estoy disponible)
    mi (?:hij|espos|madre|padre|nombre)\w*
    """,
    hint=r"""
    cada|tod[oa]s|cualquier|antes de|sin|s[oó]lo|usa|en (?:vez|lugar) de|hay que|asegúrate|necesit\w+|quiero|salvo|hasta
    cuando|^si|^al \w+r|^(?:us|inclu|escrib|explic|segu|sigu|prioriz|mencion|utiliz|respond)\w{1,3}|concis\w+|breves?
    clar[oa]s?|respuestas|comentarios|convenciones|en (?:español|castellano|inglés)
    """,
    particular=r"est[eo]s?|estas?|es[aeo]|aquí|ahora|hoy|ayer|fue|era|he|gracias|hola|vale|sí|puedes",
    withdraws=r"""
    olv[ií]d(?:a|ate)|ignora|ya no (?:hace falta|aplica|es|importa|tienes)|ya puedes|cambi\w+ de (?:idea|opinión)|retiro
    pensándolo
    """,
    relaxes=r"ahora|ya|puedes|mejor|en realidad|al final|está bien|otra vez|de nuevo|cambi\w+|permitid\w+",
    passing=r"por ahora|de momento|esta vez|todavía|quizás?|creo que",
    harmless=r"no (?:sé|entiendo|te preocupes)|(?:siempre|nunca) (?:falla|funciona|he)",
)

FRENCH = Cues(
    common="""
    le la les un une des de du au aux en et ou ne pas je tu on nous vous il ce cette ça que qui est sont pour avec sans
    dans sur mon ma mes me moi mais plus tout tous jamais toujours merci suis j'ai c'est peux utilise
    """,
    lasting=r"""
    jamais|toujours|désormais|dorénavant|à partir de maintenant|à l'avenir|(?:à )?chaque fois|en aucun cas|sous aucun
    systématiquement|par défaut|retiens|souviens-toi|garde en tête|règles?|consignes?|en permanence
    """,
    firm=r"""
    ^n(?:e |')(?:\w+ |l'){0,2}\w+ (?:pas|plus|rien|aucune?|que)|^ne pas|^pas d(?:e|'\w+)|^aucune?|évite\w*|interdite?s?
    doi(?:t|s|vent)|devez|(?:qu')?il (?:ne )?faut|obligatoire\w*|impérati\w+|uniquement|au (?:maximum|plus tard)|maximum
    pas plus de|budget|plafond|date limite|dépasser|touche pas|hors de question|arrête de
    (?:demande|préviens|consulte)[sz]?-moi|mon (?:accord|aval|autorisation)|répond(?:s|ez)(?:-moi)? en|^garde[sz]?
    (?:tu|vou)(?:toie|voie|toy|voy)\w*
    """,
    personal=r"""
    préf[eéè]r\w+|j'(?:aime|adore|habite)|je déteste|horreur
    je n(?:e |')(?:veux|aime|supporte|mange|bois|peux) (?:pas|plus)|je suis|allergi\w+|je (?:vis|travaille|m'appelle)
    appelle[sz]?-moi|m'(?:agace|énerve)\w*|m(?:on|a) (?:fils|fille|mari|femme|mère|père)
    """,
    hint=r"""
    chaque|tou(?:s|te|tes)|avant|sans|seulement|utilise[sz]?|plutôt que|au lieu de|assure-toi|je veux|sauf|merci de
    devrai\w+
    quand|lorsqu\w*|lors d\w*|^si|^(?:écri|inclu|expliqu|sui[tv]|privilégi|respect|rédig)\w*|utiliser|concis\w*
    claire?s?|réponses|commentaires|conventions|en (?:français|anglais)
    """,
    particular=r"ce|cet|cette|ces|ça|c'est|ici|maintenant|aujourd'hui|hier|était|j'ai|merci|bonjour|oui|peux-tu",
    withdraws=r"""
    oublie[sz]?|ignore[sz]?|laisse tomber|changé d'avis|plus (?:besoin|la peine|nécessaire|valable)|ne s'applique plus
    je retire|finalement
    """,
    relaxes=r"maintenant|tu peux|vous pouvez|en fait|plutôt|ça (?:me )?va|autorisé\w*|à nouveau|chang\w+",
    passing=r"pour (?:l'instant|le moment)|cette fois|peut-être|je (?:pense|crois)",
    harmless=r"""
    n'hésite[sz]? pas|ne t'inquiète pas|pas de (?:souci|problème)s?|toujours pas|je suis (?:d'accord|désolée?|en train)
    """,
)

GERMAN = Cues(
    common="""
    der die das den dem des ein eine einen und oder nicht kein keine ich du wir sie es ist sind mit ohne für auf zu von
    bei im mir mich mein meine bitte auch aber noch nur wenn dass immer nie niemals jetzt kannst bin alle
    """,
    lasting=r"""
    nie(?:mals)?|immer|stets|ab (?:sofort|jetzt|heute)|von (?:nun|jetzt) an|(?:zu)?künftig|in zukunft|jedes mal
    auf keinen fall|keinesfalls|unter keinen|grundsätzlich|standardmäßig|merk dir|denk daran|regeln?|ausnahmslos
    """,
    firm=r"""
    ^(?!ich|es|das|der|die|er|wir|ist|hat|warum|wieso)\w+ (?:\S+ ){0,5}(?:keine?[nmrs]?|nichts?)|^keine?[nr]?|^nur
    vermeide\w*|verboten|untersagt|tabu|d[aü]rf\w* .{0,60}(?:nicht|kein\w*|nur)|m[uü]ss(?:t|en)?|pflicht|ausschließlich
    höchstens|maximal|spätestens|nicht (?:mehr als|drin)|budget|obergrenze|frist|finger weg|in ruhe|hör auf
    frag\w* (?:mich|vorher|erst)|meine? (?:zustimmung|freigabe|erlaubnis|ok)|antworte\w* .{0,20}auf|halte? dich
    bleib\w* (?:unverändert|bei)|(?:du|sie)z\w+
    """,
    personal=r"""
    bevorzug\w+|lieber|am liebsten|ich (?:mag|hasse|bin|wohne|lebe|arbeite|heiße|vertrage)|allergi\w+|nenn\w* mich
    ich (?:will|möchte|esse|trinke|kann) .{0,40}(?:kein\w*|nicht)|(?:nervt|stört) mich|mich (?:nervt|stör\w+)
    meine? (?:frau|mann|sohn|tochter|mutter|vater)
    """,
    hint=r"""
    jede[nmrs]?|alle[ns]?|bevor|vorher|ohne|nur|(?:verwende|benutze|nutze)n?|(?:an)?statt|soll\w*|achte|außer|wichtig
    wenn|falls|^beim?|für|(?:be)?folgen?|einhalten|^(?:schreibe?|erkläre?)|kurze?n?|knapp|präzise|antworten|kommentaren?
    konventionen|(?:auf|in) (?:deutsch|englisch)
    """,
    particular=r"diese[nmrs]?|^das|hier|jetzt|heute|gestern|war|habe|hat|mal|danke|hallo|ja|kannst du",
    withdraws=r"""
    vergiss|vergessen sie|ignorier\w*|gilt nicht mehr|nicht mehr (?:nötig|notwendig)|anders überlegt|aufgehoben
    nehme .{0,30}zurück|(?:jetzt|nun) (?:doch|wieder)
    """,
    relaxes=r"jetzt|nun|doch|kannst|darfst|eigentlich|stattdessen|in ordnung|erlaubt|wieder|nicht mehr",
    passing=r"vorerst|erst ?mal|diesmal|gerade|noch nicht|vielleicht|ich glaube",
    harmless=r"""
    immer noch|noch immer|noch nie|kein problem|keine (?:ahnung|sorge)|(?:funktioniert|geht|klappt) nicht
    ich bin (?:mir|nicht sicher)
    """,
)

PORTUGUESE = Cues(
    common="""
    o a os as um uma de do da dos das em no na ao aos que e ou não eu você me meu minha se é são por para com sem como
    mas mais já isso este esta neste todo todos nunca sempre favor use usar pode agora sou só antes sobre
    """,
    lasting=r"""
    nunca|jamais|sempre|a partir de (?:agora|hoje)|(?:daqui|de agora) (?:em|pra|para) (?:diante|a? ?frente)|no futuro
    toda vez|cada vez que|em (?:hipótese|circunstância) (?:alguma|nenhuma)|de jeito nenhum|lembre-se|por padrão|regras?
    """,
    firm=r"""
    ^não (?:me |se |o |a )?(?!funciona|consegue|existe|aparece|era|estava)\w+(?:e|a|ar|er|ir|es|as|em)|evit[ae]\w*
    proibid\w+|deve(?:m|s|mos)?|t[eê]m (?:que|de)|não pode\w*|obrigatóri\w+|^só|^apenas|somente|^nada de|no máximo
    não mais (?:de|que)|orçamento|limite|prazo|teto|pare de|mantenha|(?:pergunte|avise|consulte|fale comigo).{0,20}antes
    sem (?:a )?minha|minha (?:aprovação|autorização)|responda em|intocáve\w+
    """,
    personal=r"""
    prefi?e?r\w+|gosto|odeio|detesto|não (?:quero|suporto|como|bebo|posso)|sou|al[eé]rgi\w+|moro
    trabalho (?:em|na|no|como)|me cham[eo]|meu nome|me (?:irrita|incomoda)|m(?:eu|inha) (?:filh|espos|marido|mãe|pai)\w*
    """,
    hint=r"""
    cada|tod[oa]s|qualquer|antes de|sem|só|apenas|use|em vez de|precis\w+|garanta|quero|exceto|até
    quando|^se|^ao \w+r|^(?:us|inclu|escrev|expli[cq]u?|sig|segu|prioriz|utiliz)\w{1,3}|concis\w+|clar[oa]s?
    respostas|comentários|convenções|em (?:português|inglês)
    """,
    particular=r"est[ae]s?|ess[ae]s?|is[st]o|aqui|agora|hoje|ontem|foi|era|obrigad[oa]|olá|sim|pode",
    withdraws=r"""
    esque[çc][ae]|ignore|não (?:precisa|vale|se aplica) mais|já não|(?:já|agora) pode|mudei de (?:ideia|opinião)|retiro
    pensando (?:bem|melhor)
    """,
    relaxes=r"agora|já|pode|na verdade|afinal|tudo bem|de novo|liberad\w+|permitid\w+|mud\w+",
    passing=r"por (?:enquanto|agora)|desta vez|ainda|talvez|acho que",
    harmless=r"não (?:sei|entendo|se preocupe)|(?:sempre|nunca) (?:falha|funciona)",
)

ITALIAN = Cues(
    common="""
    il lo la i gli le un una di del della in che e o non io mi mio mia è sono per con senza ma più al mai sempre puoi
    """,
    lasting=r"""
    mai|sempre|d'ora in (?:poi|avanti)|in futuro|ogni volta|in nessun caso|ricorda(?:ti)?|tieni presente|regol[ae]
    """,
    firm=r"""
    ^non \w+(?:are|ere|ire|r[lm][aeio])|evita\w*|vietat\w+|dev(?:e|i|ono)|obbligatori\w+|^solo|^niente|al massimo
    non più di|budget|limite|scadenza|smetti di|mantieni|chiedimi|senza il mio|rispondi(?:mi)? in
    """,
    personal=r"""
    preferi\w+|mi piac\w+|odio|non (?:voglio|sopporto|mangio|posso)|^sono|allergi\w+|abito|vivo a|mi chiamo|chiamami
    """,
    hint=r"""
    ogni|tutt[ie]|qualsiasi|prima di|senza|solo|usa|invece di|bisogna|assicurati|voglio|tranne
    quando|^se|^(?:scrivi|includi|spiega|segui|utilizza)|concis\w+|chiar[aeio]|risposte|commenti|in (?:italiano|inglese)
    """,
    particular=r"quest[aeio]|quell[aeio]|qui|ora|adesso|oggi|ieri|era|ho|grazie|ciao|sì|puoi",
    withdraws=r"dimentica|ignora|lascia (?:stare|perdere)|cambiato idea|non (?:serve|vale) più|(?:ora|adesso) puoi",
    relaxes=r"ora|adesso|puoi|in realtà|invece|va bene|di nuovo",
    passing=r"per (?:ora|il momento)|stavolta|forse|penso che",
    harmless=r"non (?:so|capisco|preoccuparti)|come mai",
)

RUSSIAN = Cues(
    script="а-яё",
    common="""
    и в во не на я ты вы мы что это как с со по к у о про за из для но а же бы мне меня мой все всё так только уже ещё
    если или никогда всегда теперь можно нельзя пожалуйста используй говорил
    """,
    lasting=r"""
    никогда|всегда|впредь|отныне|с этого момента|в (?:дальнейшем|будущем)|каждый раз|ни в коем случае|ни при каких
    запомни\w*|помни\w*|(?:имей|имейте) в виду|учти\w*|по умолчанию|правил[оа]
    """,
    firm=r"""
    не (?:\w+(?:ай|яй|уй|ей|ой|йте|ите|ись|йся)|надо|нужно|стоит)|^не \w+(?:и|ь)|нельзя|запрещ\w+|избега\w+
    долж(?:ен|н\w+)|обязательн\w+|^только|исключительно|^никаких|^без|не (?:более|больше|позже|позднее|дороже)|максимум
    бюджет|лимит|дедлайн|срок|перестань\w*|хватит|спрашивай\w*|согласов\w+|без мо(?:его|ей)|отвечай\w*|придерживай\w+
    обращай\w+
    """,
    personal=r"""
    предпочита\w+|(?:люблю|ненавижу)|нрав[ия]тся|терпеть не|не (?:хочу|ем|пью|переношу)|аллерги\w+|я (?:живу|работаю)
    меня (?:зовут|бесит|бесят|раздража\w+)|(?:зови|называй)\w* меня
    я (?:\w+ )?(?:веган|вегетариан|диабетик|недоступ|дальтоник)\w*|у меня (?:диабет|астма|дети|ребёнок)
    мо[йя] (?:сын|дочь|муж|жена|мама)|мне (?:удобнее|важно)
    """,
    hint=r"""
    кажд\w+|все|люб(?:ой|ые|ое)|прежде чем|перед|без|только|используй\w*|вместо|нужно|надо|следует|кроме
    \w+[ыи]вай(?:те)?
    когда|^если|^при|^для|пиши(?:те)?|\w{3,}[аяу]й(?:те)?|кратко|ответы|комментарии|на (?:русском|английском)
    """,
    particular=r"эт(?:от?|а|и|у)|здесь|тут|сейчас|сегодня|вчера|был\w?|спасибо|привет|да|давай\w*",
    withdraws=r"""
    забудь\w*|игнорируй\w*|передумал\w*|отмен(?:яю|яется)|больше не (?:нужно|надо|действует|актуально)|снимаю
    теперь .{0,50}мож\w+
    """,
    relaxes=r"теперь|можно|можешь|можете|на самом деле|вс[её]-таки|разреш\w+|снова|уже|лучше",
    passing=r"пока|сейчас|на этот раз|наверное|кажется",
    harmless=r"не (?:знаю|понимаю|волнуйся|переживай)|должно быть,|как всегда",
)

JAPANESE = Cues(
    script="ぁ-ヿ",
    spaced=False,
    common="今後 必ず 絶対 禁止 使用 変更 場合 大丈 丈夫",
    lasting=r"""
    絶対|必ず|常に|いつも|今後|これから[はも]|以[後降]は?、|毎回|決して|一切|たびに|原則|ルール|覚えて|忘れないで
    基本的に|デフォルトで
    """,
    firm=r"""
    ないで(?!す|しょ)|ないこと|ないように|禁止|厳禁|不可(?!能)|てはいけ|てはなら|ちゃ(?:だめ|ダメ)|は(?:だめ|ダメ|ng)
    避けて|控えて|やめて|なければな|必須|厳守|べからず|るな[。！]?$|[るうくす]こと。?$|統一|以内|以下に|上限|予算|最大
    まで(?:です|に)|期限|締め?切|そのままに|前に.{0,15}(?:確認|相談|聞いて)|(?:許可|承認)(?:なし|が必要|を得)
    語で(?:答|返|回答|話|書)|(?:だけ|のみ)を?使|守って
    """,
    personal=r"""
    好き|嫌い|苦手|好み|アレルギー|ベジタリアン|ヴィーガン|[私僕]は.{1,20}です|住んで|と呼んで|と申します|名前は
    方が(?:いい|良い|好|助か)|食べられ|飲めま|車椅子|たくない|たくありま|ほしくない
    """,
    hint=r"""
    すべて|全て|全部|だけ|のみ|前に|ようにして|べき|必要|ではなく|ほしい|欲しい|ときは|時は|場合は|使って
    際[はに]|[れけ]ば|に従|に沿|使用|簡潔|丁寧|とします|[すうくる]。?$|規約|回答|コメント|日本語|英語
    """,
    particular=r"この|その|これ|それ|ここ|今日|昨日|ました|でした|ありがとう|ようです|ましょう",
    withdraws=r"取り消|撤回|忘れて|無視して|気が変わ|解除|なしで|もう.{0,20}(?:不要|なくて|いい|大丈夫)|やっぱり",
    relaxes=r"て(?:も)?(?:いい|良い|よい|大丈夫|構|かま|ok)|やはり|代わりに|変更|不要|もう|許可",
    passing=r"今回|とりあえず|一旦|今は|まだ|かも|と思",
    harmless=r"いつもありがとう|かもしれない|気にしないで",
)

CHINESE = Cues(
    script="一-鿿",
    spaced=False,
    common="不要 可以 现在 以后 之前 我们 一个 这个 那个 使用 必须 禁止 所有 什么 的是 一下",
    lasting=r"""
    永[远遠]|始[终終]|[总總]是|一律|以[后後]|今[后後]|[从從][现現]在|每次|每当|千[万萬]|[绝絕][不对對]|任何(?:时候|情况)
    [记記]住|默认|规则|一直要
    """,
    firm=r"""
    不要|不[准许許得]|不能|不可以|[请請]?勿|(?:^|[请請可也就都万])[别別]|禁止|[严嚴]禁|避免|必[须須]|[务務]必|一定要
    只(?:能|用|准|许|允许)|不允[许許]|不超[过過]|最多|上限|[预預]算|以[内內]|截止|最[晚迟]|保持|[统統]一
    先.{0,6}(?:问我|确认|给我)|[经經][过過]?我|文回[答复覆]|不用再
    """,
    personal=r"""
    喜[欢歡]|[讨討][厌厭]|偏好|[过過]敏|吃素|素食|我(?:不吃|不喝|不想|住在|叫|是(?:一|个|名))|叫我|[习習][惯慣]|受不了
    宁[愿可]|轮椅|没空
    """,
    hint=r"""
    所有|每[个個]|任何|都要|之前|[应應][该該]|需要|只|而不是|确保|希望|除非|尽量
    [时時后後]，|如果|若|需|[优優]先|遵[循守]|按照?|使用|[简簡][洁潔]|清晰|[规規][范範]|回[答复覆]|注[释釋]|[中英]文
    """,
    particular=r"[这這那][个個里裡些]|今天|昨天|[刚剛]才|了[。！]?$|[谢謝]{2}|你好|一下|[帮幫]我",
    withdraws=r"""
    忘[了掉]|取消.{0,10}(?:限制|规则|要求)|撤[回销]|作废|不算|算了|改主意|不再需要|[现現]在可以|解除|当我没说
    """,
    relaxes=r"可以|其[实實]|改[成为為用]|[还還]是|没关系|不用|不必|允[许許]|[现現]在",
    passing=r"[暂暫][时時]|[这這]次|目前|可能|也许|我觉得",
    harmless=r"要不要|能不能|可不可以|不要紧|别担心|不得不",
)

KOREAN = Cues(
    script="가-힣",
    spaced=False,
    common="주세 세요 니다 항상 절대 어요",
    lasting=r"절대|항상|언제나|앞으로|이제부터|반드시|매번|때마다|기억해|규칙",
    firm=r"""
    지 ?마|지 말|금지|면 안|[해어아여]야 ?[합해한돼됩]|필수|피해 ?주|최대|이내|예산|마감|어로 (?:답|대답|말)
    전에.{0,12}(?:물어|확인)
    """,
    personal=r"선호|좋아[해합]|싫어|알레르기|채식|못 먹|살고 있|불러 ?주|제 이름",
    hint=r"""
    모든|전에|만 |대신|필요
    경우|[할을] 때|사용|따[르라]|간결|답변|주석|한국어|영어
    """,
    particular=r"이거|그거|여기|지금|오늘|어제|[었았했]어|[었았했]습|감사|안녕",
    withdraws=r"잊어|취소할|철회|무시해|마음이 바뀌|이제.{0,30}(?:도 돼|도 됩|괜찮)",
    relaxes=r"이제|도 돼|도 됩|괜찮|대신|사실",
    passing=r"일단|이번[에만]|지금은|아직",
    harmless=r"걱정하지 ?마",
)

LANGUAGES = (ENGLISH, SPANISH, FRENCH, GERMAN, PORTUGUESE, ITALIAN, RUSSIAN, JAPANESE, CHINESE, KOREAN)
