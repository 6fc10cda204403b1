"""Finds the word for "password" in the languages whose grammar `credentials` does not know."""

import re
import unicodedata

OTHER_SCRIPT = re.compile(r"[^\W\x00-\u036f]")
_ACCENT = re.compile("[\u0300-\u036f\u064b-\u0652\u200c\u200d]")


def _folded(text: str) -> str:
    """In lower case and without the accents and joiners that people often leave out."""
    return _ACCENT.sub("", unicodedata.normalize("NFKD", text.lower())).replace("ı", "i").replace("ə", "e")


# Stems, since many languages add "my" or a case to the word. A bare "parola" is left out: in Italian it means "word".
_LATIN = (
    "şifre(?!l[ei])|parola(?:m|sı|n[ıi]| mea| este| de la)|parol(?:im|um)|wagwoord|contrasenya|contrasinal|lozink|"
    "zapork|hesl[oa]|geslo|cyfrinair|adgangskode|kodeord|passord|salasõna|salasana|parool|pasahitz|jelsz[óa]|lykilorð|"
    "slaptažod|mana parole|kata laluan|sandi(?:ku| saya)|palavra-passe|fjalëkalim|nenosiri|nywila|mat khau|haslo"
)
_OTHER = (
    "كلم[ةه] (?:ال)?(?:مرور|سر)|الرقم السري|رقمي السري|باس?وو?رد|گذرواژه|رمز ?(?:عبور|ورود)|رمزم|پسورد|پاس ?ورڈ|پارول|"
    "סיסמ[הא]?|पासवर्ड|पासकोड|कूटशब्द|गुप्तशब्द|পাসওয়ার্ড|ਪਾਸਵਰਡ|પાસવર્ડ|பாஸ்வேர்ட|கடவுச்சொ|పాస్వర్డ్|సంకేతపద|ಪಾಸ್ವರ್ಡ್|"
    "പാസ്(?:സ്)?വേ|මුරපද|รหัส(?:ผ่าน|ลับ|ไวไฟ)|พาสเวิร์ด|ລະຫັດຜ່ານ|ពាក្យស(?:ំ|ម្)ងាត់|စကားဝှက်|የይለፍ ቃ|"
    "συνθηματικό|κωδικός? (?:πρόσβασης|μου)|парола|мій пароль|лозинк|құпия ?сөз|сырсөз|нууц үг|գաղտնաբառ|პაროლ"
)
_NAME = re.compile(_folded(rf"(?<![a-z])(?:{_LATIN})|{_OTHER}"))
# The English word is borrowed everywhere. `credentials` itself reads Russian, Chinese, Japanese and Korean.
_BORROWED = re.compile(r"(?<!\w)password(?=.{0,40}[\u0530-\u1cff]| ?[α-ω])")


def after_password_name(text: str) -> list[str]:
    """What follows each such word, in lower case and without accents."""
    text = _folded(text)
    return [text[name.end() :] for pattern in (_NAME, _BORROWED) for name in pattern.finditer(text)]
