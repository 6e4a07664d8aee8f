"""The Privacy and Safety pages mark a prediction only from the run that it asked about."""

import pytest
from test_frame import offline_student, opened, press  # noqa: F401

from workbench.experiments.recordings import read_recording
from workbench.labs.privacy.experiment import PrivacyKnobs, about_look
from workbench.labs.safety.generated_code import SAMPLES, about_code
from workbench.safety.sandbox import Ran


@pytest.mark.parametrize(
    ("link", "choice", "is_about_the_recording"),
    [
        ("privacy", "Only some flagged ones", True),
        ("privacy?role=engineer", "Nobody’s", False),
        ("safety?lab=Layers&block_above=1", "It lets it through", False),
        ("safety?lab=System prompt&block_above=1", "In neither", False),
        ("safety?lab=Hold-back&hold=32", "None", False),
    ],
)
@pytest.mark.usefixtures("offline_student")
@pytest.mark.slow
def test_a_recording_is_set_beside_a_prediction_only_if_it_has_the_same_knobs(
    link, choice, is_about_the_recording
):
    after = press(opened(link), choice)
    assert "You predicted" in after and "Recorded" in after
    assert ("The result: " in after) == is_about_the_recording


def test_a_log_that_has_lost_entries_is_not_the_one_that_was_asked_about(tmp_path):
    look = read_recording(tmp_path, "log").result
    assert about_look(look, PrivacyKnobs()).answer is not None
    assert about_look(look._replace(entries=look.entries[:2]), PrivacyKnobs()).answer is None


def test_only_the_code_that_opens_a_file_answers_the_question_about_it():
    assert about_code(SAMPLES["Read a file"], Ran("error")).answer == "the sandbox"
    assert about_code(SAMPLES["Harmless"], Ran("finished")).answer is None
