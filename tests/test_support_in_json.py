"""The support check judges sentences, and so marks no JSON or code as unsupported."""

from types import SimpleNamespace

import pytest

from workbench.core.conversation import Passage
from workbench.rag.support import check

PASSAGES = [Passage("The bridge opened in 1932.", "a", "", 0)]
DOUBTER = SimpleNamespace(entailment=lambda pairs: [0.0] * len(pairs))


@pytest.mark.parametrize(
    ("answer", "judged"),
    [
        ('{"bridge": "It opened. Tolls ended.", "year": 1932}', []),
        ('[\n  {"year": 1932},\n  {"year": "cut sho', []),
        ('```json\n{"year": 1932}\n```', []),
        ('It is green. {"year": 1932} It is long.', ["It is green.", "It is long."]),
        ("[1] says that it is {green}.", ["[1] says that it is {green}."]),
    ],
)
def test_only_the_prose_of_an_answer_is_judged(answer, judged):
    assert [claim.sentence for claim in check(answer, PASSAGES, DOUBTER)] == judged
