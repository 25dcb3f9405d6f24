"""Words that stand where a customer's name might, and are not one."""

_NEVER_NAMES = """
a about absolutely account actually add address admin after afternoon again agent ah ahead all alright already also
although always am amazing an and another any anybody anyone anything anytime anyway anyways apologies apology are as
asap ask assistant at available awesome back bad be because been before believe below best better big billing birth
both boss bot brand bro bronze brother buddy business but buy by bye call calling can cancel cannot card care
certainly change changed chat check cheers click client code come company complete confirm confused contact cool
correct could course credit currently customer customers dad day dear definitely delivery department details did
different do doctor does done down dude each either else email enjoy error even evening ever every everybody everyone
everything exactly excellent excuse fantastic feel find fine first folks for forgot found free friend friends from
full get give glad go god going gold gone good goodbye goodness got gotcha great greetings guest guy guys had hang
happy has have having he hello help her here hey hi him his hm hmm hold home how however huh husband i id idea if im
in incorrect indeed info information instead interested into invalid is issue it item its just kind kindly know last
late later let level like listed ll login lol look looking looks lost lot lovely ma madam make mam man manager many
mate maam maybe me member membership mine minute miss missing mom moment more morning most mr mrs ms much must mx my
name names need needed never new next nice night no none nope not note nothing now number of off oh ok okay old on
once one online only oops or order other otherwise our out over password payment pending people perfect perhaps person
phone pin platinum please plus premium pretty problem product purchase question quite ready really reason refund
regarding regards request return right sadly said sales same say sec second see seems send sent service shall she
shipping should silver simply since sincerely sir sister so some someone something soon sorry sounds speaking spelled
standard status still stop store subscription such support sure surname take team tell terrific than thank thanks that
thats the their them then there these they thing think this those though thx time to today tomorrow tonight too try
trying two uh um unable under understand understood unfortunately until up update urgent us use user username usually
valued very via visit wait waiting want was we welcome well were what whats when where which while who why wife with
without wonderful wondering work working world worries would wow wrong ya yea yeah yep yes yesterday yet you your
yours yup
american australian british canadian chinese english french german indian italian spanish dr sr jr surely
monday tuesday wednesday thursday friday saturday sunday january february march july september october november december
adios buenas buenos claro gracias hola por señor señora si sí vale y bonjour et madame merci monsieur oui non danke frau
hallo herr ja nein und zusammen
"""
# A name when it is capitalised in a place for one, and an ordinary word elsewhere.
_ALSO_NAMES = """
april art august baker bell bill black brown chase cook dawn drew faith frank grace grant gray green grey hall hill hope
jack joy june king lane long mark max may page park pat price ray read rich rob rose short sue summer white will
wood young
"""
NEVER_NAMES = frozenset(_NEVER_NAMES.split())
ALSO_NAMES = frozenset(_ALSO_NAMES.split())
