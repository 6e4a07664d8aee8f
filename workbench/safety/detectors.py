"""Find personal data and secrets by pattern and checksum.

A pattern only proposes. A checksum, a numbering plan or the words just before ("call me on", "order")
then decide, which is how a card number is told from a timestamp.
"""

import ipaddress
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import phonenumbers
from stdnum import iban, luhn
from stdnum.br import cpf
from stdnum.ca import sin
from stdnum.cn import ric
from stdnum.de import idnr
from stdnum.es import dni, nie
from stdnum.fr import nir
from stdnum.in_ import aadhaar
from stdnum.iso7064 import mod_97_10
from stdnum.nl import bsn
from stdnum.pl import pesel
from stdnum.us import ssn

CONTEXT_CHARS = 48  # how far back a cue such as "phone:" may stand

LETTER = "A-Za-zÀ-ÖØ-öø-ɏ"


def _cue(words: str) -> re.Pattern[str]:
    """Matches text that ends in one of these words, give or take "number is" and punctuation."""
    filler = r"number|num|no|id|is|was|me|us|him|her|them|back|on|at|to|号码|号|是|为"
    return re.compile(rf"(?<![a-z])(?:{words})(?:[\W_]|{filler})*+\Z", re.IGNORECASE)


_PHONE_CUE = _cue(
    r"(?:tele|cell)?phone|tel|mobile|cell|fax|desk|call|text (?:me|us)|ring|dial|reach(?:ed)?|contact"
    r"|whatsapp|sms|(?:my|his|her|our) number|tel[eé]fono|telefon|téléphone|电话|手机|電話|拨打|联系我?"
)
_PHONE_TALK = re.compile(  # looser: the sentence so far is about a telephone
    r"\b(?:(?:tele|cell)?phon(?:e|es|ed|ing)|call(?:s|ed|ing)?|answer(?:s|ing)|voicemail|messages?|text(?:s|ed|ing)"
    r"|landline|hotline|helpline|mobile|registered|(?:my|his|her|our|their|new|this) number)\b[^.!?\d]*\Z",
    re.IGNORECASE,
)
_PHONE_LABEL = r"(?i: ?[-(] ?(?:office|fax|mobile|cell|home|work|desk|phone|tel)\b)"
_SSN_CUE = _cue(r"ssn|social security")
_ID_CUE = _cue(
    r"(?:national|personal|citizen|tax) id|identity|id card|sin|social insurance|cpf|aadhaa?r|bsn|dni|nie|nir"
    r"|insee|pesel|steuer-?id|身份证"
)
_PASSWORD_CUE = re.compile(r"""(?i)(?:password|passwd|pwd|passphrase)["']? ?(?:is|[:=]) ?["']?\Z""")
_CARD_CUE = _cue(r"card|cc|maestro|卡")
_SECRET_CUE = _cue(r"bearer|(?:api|access|secret)[ _-]?key|secret|token|password|passwd")
_REFERENCE_CUE = _cue(r"order|invoice|tracking|ticket|ref|reference|serial|part|sku|isbn|订单")
_VERSION_CUE = _cue(r"version|ver|v|release|build|firmware|section|chapter|版本")

_DATE = re.compile(r"(?:19|20)\d\d[-.]\d\d?[-.]\d\d?(?: |$)|\d\d?[-.]\d\d?[-.](?:19|20)\d\d(?: |$)")
_NORTH_AMERICAN = re.compile(r"(?:(?:00)?1[-. ]?)?(?:\(\d{3}\)[- ]?\d{3}[-. ]|\d{3}([-.])\d{3}\1)\d{4}")
_TRUNK_ZERO = re.compile(r"\(?0[1-9]\d{0,3}\)?(?:[-. ]\d{2,8})+")  # how most other countries write theirs
_CARD_ISSUER = re.compile(r"(?:4|5|6|2[2-7]|35)\d{14,18}|3[0478]\d{12,14}|4\d{12}|(?:1800|2131)\d{11}")

_ID_SCHEMES = (
    (cpf, r"\d{3}\.\d{3}\.\d{3}-\d\d"),
    (ric, r"\d{17}[\dXx]"),
    (dni, r"\d{8}-?[A-Z]"),
    (nie, r"[XYZ]-?\d{7}-?[A-Z]"),
    (nir, r"[12] \d\d \d\d \d\d \d{3} \d{3} \d\d"),
    *((scheme, "(?!)") for scheme in (sin, aadhaar, bsn, pesel, idnr)),
)


def _digits(text: str) -> str:
    return re.sub(r"\D", "", text)


def _is_card(candidate: str, before: str) -> bool:
    # One number in ten passes Luhn by chance, so the issuer's prefix must fit too.
    digits = _digits(candidate)
    plausible = _CARD_ISSUER.fullmatch(digits) or (12 <= len(digits) <= 19 and _CARD_CUE.search(before))
    return bool(plausible and luhn.is_valid(digits))


def _is_iban(candidate: str, before: str) -> bool:
    compact = candidate.replace(" ", "")
    passes_checksum = len(compact) >= 15 and mod_97_10.is_valid(compact[4:] + compact[:4])
    return bool(passes_checksum and iban.is_valid(compact, check_country=False))  # the slower test last


def _is_ssn(candidate: str, before: str) -> bool:
    if _SSN_CUE.search(before):
        return len(_digits(candidate)) == 9
    return "-" in candidate and bool(ssn.is_valid(candidate)) and not _REFERENCE_CUE.search(before)


def _is_national_id(candidate: str, before: str) -> bool:
    """One country's own layout needs no cue. A bare number does, as one in ten passes by chance."""
    if _REFERENCE_CUE.search(before):
        return False
    cued = _ID_CUE.search(before)
    return any(
        (cued or re.fullmatch(layout, candidate)) and ids.is_valid(candidate) for ids, layout in _ID_SCHEMES
    )


def _is_ip_address(candidate: str, before: str) -> bool:
    try:
        address = ipaddress.ip_address(candidate)
    except ValueError:
        return False
    names_nobody = address.is_loopback or address.is_unspecified or candidate.startswith("255.")
    return not names_nobody and not _VERSION_CUE.search(before)


def _is_named_secret(candidate: str, before: str) -> bool:
    looks_random = re.search(r"[0-9][A-Za-z]", candidate) or re.search(r"[A-Za-z][0-9]{3}", candidate)
    return bool(looks_random and _SECRET_CUE.search(before))


def _in_numbering_plan(number: str, region: str | None) -> bool:
    try:
        parsed = phonenumbers.parse(number, region)
    except phonenumbers.NumberParseException:
        return False
    if region:
        return phonenumbers.is_valid_number(parsed)
    # A country code is evidence enough, so the right length will do.
    return phonenumbers.is_possible_number_with_reason(parsed) == phonenumbers.ValidationResult.IS_POSSIBLE


def _is_dialled(number: str) -> bool:
    """Written as people write a number to ring, and not as a count, a range or a list of sizes."""
    groups = re.findall(r"\d+", number)
    if len(groups) == 1:
        return 10 <= len(number) <= 12 and not re.fullmatch(r"1[5-9]\d{8}|\d+0000", number)  # nor Unix time
    is_round = all(int(group) % 8 == 0 or int(group) % 10 == 0 for group in groups[1:])
    is_decimal_or_years = re.fullmatch(r"\d+\.\d+|(?:19|20)\d\d[- ](?:19|20)\d\d", number)
    return (
        len(_digits(number)) <= 12
        and min(map(len, groups[1:])) >= 2
        and not (is_round or is_decimal_or_years)
    )


def _is_labelled_phone(candidate: str, before: str) -> bool:
    number = candidate.partition("x")[0]
    return 7 <= len(_digits(number)) <= 15 and not _DATE.match(number) and not _REFERENCE_CUE.search(before)


def _is_phone(candidate: str, before: str) -> bool:
    number = candidate.partition("x")[0]
    digits = _digits(number)
    if not 7 <= len(digits) <= 15 or _DATE.match(number):
        return False
    if number.startswith("+") and _in_numbering_plan(number, None):
        return True
    if _PHONE_CUE.search(before):
        return len(digits) <= 13
    if _REFERENCE_CUE.search(before):
        return False
    if _PHONE_TALK.search(before) and _is_dialled(number):
        return True
    if len(digits) < 10:
        return False
    if re.fullmatch(r"1[3-9]\d([- ]?)\d{4}\1\d{4}", number):
        return (number != digits or not before.isascii()) and _in_numbering_plan(number, "CN")
    if re.fullmatch(r"\d{3} \d{3} \d{4}", number):
        is_list_of_sizes = all(int(group) % 8 == 0 or int(group) % 10 == 0 for group in number.split())
        return not is_list_of_sizes and _in_numbering_plan(number, "US")
    return bool(_NORTH_AMERICAN.fullmatch(number) or (len(digits) <= 11 and _TRUNK_ZERO.fullmatch(number)))


@dataclass(frozen=True)
class Detector:
    kind: str
    pattern: str
    confirm: Callable[[str, str], bool] = lambda candidate, before: True

    def find(self, text: str, start: int) -> Iterator[tuple[int, int]]:
        pattern = re.compile(self.pattern, re.ASCII)
        while match := pattern.search(text, start):
            before = text[max(0, match.start() - CONTEXT_CHARS) : match.start()]
            candidate = match.group()
            # A pattern may swallow what follows, such as the expiry after a card: drop groups until it fits.
            while candidate and not self.confirm(candidate, before):
                candidate = candidate.rpartition(" ")[0]
            if candidate:
                yield match.start(), match.start() + len(candidate)
            start = match.start() + max(1, len(candidate))


# Not part of a longer word, a decimal, a price or a sum. An underscore parts words, as in a file's name.
_WORD_START = r"(?<![A-Za-z0-9$€£¥+])"
_WORD_END = r"(?![A-Za-z0-9])"
_AFTER_A_NAME = r"(?<=[a-z]\d-)|(?<=[a-z]{3})(?=\+\d{10})"  # as in w2-536-90-4391 or call+14155550142
# Digits and a dash make it part of a longer number, except in a name such as 1099-536-90-4391.pdf.
_GROUPED = r"\d{3}-\d{2,3}-\d{4}|\d{4}-\d{4,6}-\d{4,5}(?:-\d{4})?"
_IN_A_FILES_NAME = rf"(?<=\d-)(?=(?:{_GROUPED})(?:[_-][\w-]{{1,40}})?\.[A-Za-z])"
_NUMBER_START = rf"(?:{_WORD_START}(?<!\d[.-])|{_AFTER_A_NAME}|{_IN_A_FILES_NAME})"
_NUMBER_END = _WORD_END + r"(?![.:-]\d| ?=)"
_PHONE = (
    _NUMBER_START
    + r"(?<![A-Z]-)(?:(?<!\d )|(?=[+(]|\d{3}[-.]))"  # after another number, only with a telling start
    + r"\+?\(?\d(?:[-. ]?\(?\d|\)[-. ]?\d){6,15}(?:x\d{1,5})?"
)
_MAILBOX = rf"[{LETTER}0-9_.%+-]"

# Earlier detectors win an overlap. Each pattern is bounded, or can start only where a word does, so
# that no input makes the search quadratic.
DETECTORS = (
    Detector(
        "SECRET",
        r"(?<![\w-])(?:sk-(?=[\w-]{0,60}[A-Z0-9])[\w-]{20,}|[sr]k_(?:live|test)_\w{16,}"
        r"|(?:AKIA|ASIA)[A-Z0-9]{16}"
        r"|(?:gh[pousr]|hf|gsk|npm)_[A-Za-z0-9]{30,}|github_pat_\w{22,}|(?:glpat|xox[abprs])-[\w-]{10,}"
        r"|wb-[0-9a-f]{12}-[0-9a-f]{64}|AIza[\w-]{35}|eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]+)",
    ),
    Detector(
        "SECRET",
        r"(?<![\w.%+-])[\w.%+-]{4,64}(?=@)",
        lambda _, before: bool(re.search(r"://[\w.-]*:\Z", before)),
    ),
    Detector(
        "EMAIL",
        rf"(?<!{_MAILBOX}){_MAILBOX}{{1,256}}+(?:'{_MAILBOX}{{1,64}}+)?@(?!\dx\.)"
        rf"(?:[{LETTER}0-9-]{{1,63}}+\.){{1,8}}[A-Za-z]{{2,24}}",
        lambda candidate, _: not candidate.startswith("git@"),  # a repository's address
    ),
    Detector("SECRET", r"(?<![\w/+-])[\w/+-]{16,}+=*", _is_named_secret),
    Detector(
        "SECRET",
        r"(?<![\w.%+@-])(?=[\w%+@-]{0,60}\d)[\w%+@-]{6,64}",
        lambda _, before: bool(_PASSWORD_CUE.search(before)),
    ),
    Detector(
        "NATIONAL_ID",
        _WORD_START + r"[A-CEGHJ-PR-TW-Z][A-CEGHJ-NPR-TW-Z]\d{6}[A-D]" + _WORD_END,
        lambda _, before: not _REFERENCE_CUE.search(before),
    ),  # British
    Detector(
        "NATIONAL_ID",
        _NUMBER_START + r"(?<!\d )[XYZ]?-?\d(?:[ .-]?\d){6,17}(?:-?[A-Zx])?" + _NUMBER_END,
        _is_national_id,
    ),
    Detector(
        "IBAN",
        r"(?i)(?<![a-z0-9])[a-z]{2}\d\d(?: ?[a-z0-9]{4}){2,7}(?: ?[a-z0-9]{1,3})?" + _WORD_END,
        _is_iban,
    ),
    # In one piece, it may follow a date and a dash. In groups, those would make it part of a longer number.
    Detector("CARD", _WORD_START + r"(?<!\d\.)\d{12,19}" + _WORD_END, _is_card),
    Detector("CARD", _NUMBER_START + r"\d{4}([ .+-])\d{4,6}(?:\1\d{1,5}){1,3}" + _WORD_END, _is_card),
    Detector("SSN", _NUMBER_START + r"\d{3}([ -]?)\d\d\1\d{4}" + _NUMBER_END, _is_ssn),
    Detector("IP", r"(?<!\w)(?<!\d\.)(?<!==)(?:\d{1,3}\.){3}\d{1,3}(?!\w|\.\d)", _is_ip_address),
    # A first group of 2xxx and up, so that the slice a[1000::2] is left alone.
    Detector("IP", r"(?i)\b[2-9a-f][0-9a-f]{3}(?::{1,2}[0-9a-f]{1,4}){1,7}\b", _is_ip_address),
    Detector("PHONE", _PHONE + _NUMBER_END, _is_phone),
    Detector("PHONE", f"{_PHONE}(?={_PHONE_LABEL})", _is_labelled_phone),
)


def find_all(before: str, run: str) -> list[tuple[int, int, str]]:
    """The start, end and kind of each match in a run, in order."""
    text = before + run
    found = []
    taken = bytearray(len(text))
    for detector in DETECTORS:
        for start, end in detector.find(text, len(before)):
            if not any(taken[start:end]):
                taken[start:end] = b"\1" * (end - start)
                found.append((start - len(before), end - len(before), detector.kind))
    return sorted(found)
