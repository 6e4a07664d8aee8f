"""Real Whisper and Piper through the official client. The chat model is a stand-in whose pace is known."""

import base64
import importlib.util
from concurrent.futures import ThreadPoolExecutor, wait
from decimal import Decimal

import numpy as np
import openai
import psutil
import pydantic
import pytest
from openai.types.realtime import RealtimeServerEvent
from support import eventually
from upstream import NO_MODEL_STAGES, Upstream, client_of, gateway
from websockets.exceptions import InvalidStatus

from workbench import InvalidInput, Workbench
from workbench.api.errors import translated
from workbench.core.errors import NotInstalled
from workbench.voice import audio
from workbench.voice.turn_taking import TurnTaking

QUESTION = "What is the capital of France?"
EVENT = pydantic.TypeAdapter(RealtimeServerEvent)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    home = tmp_path_factory.mktemp("voice")
    with (
        Upstream(token_s=0.05, word="Once more. ") as upstream,
        gateway(home=home, api_knobs=NO_MODEL_STAGES, **upstream.settings) as (url, _),
        Workbench(home=home) as bench,
    ):
        yield url, bench, upstream


@pytest.fixture
def client(served, tenant):
    return client_of(served[0], served[1].create_key(tenant))


@pytest.fixture(scope="module")
def question(served):
    speech = client_of(served[0], served[1].create_key("speaker")).audio.speech
    return speech.create(model="tts-1", voice="alloy", input=QUESTION, response_format="pcm").content


def until(connection, kind):
    events = []
    while not events or events[-1].type != kind:
        events.append(EVENT.validate_json(connection.recv_bytes()))
        assert events[-1].type != "error" or kind == "error", events[-1]
    return events


def type_in(connection, text):
    item = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}
    connection.conversation.item.create(item=item)


def speak(connection, pcm):
    for start in range(0, len(pcm), 4_801):
        connection.input_audio_buffer.append(audio=base64.b64encode(pcm[start : start + 4_801]).decode())


@pytest.mark.slow
def test_what_is_spoken_is_heard_again_and_both_are_billed(client, served, tenant):
    mp3 = client.audio.speech.create(model="tts-1", voice="alloy", input=QUESTION).content
    heard = client.audio.transcriptions.create(
        model="whisper-1", file=("q.mp3", mp3), response_format="verbose_json"
    )
    assert "capital of france" in heard.text.lower() and heard.language == "en"
    bill = served[1].bill(tenant).by_model
    assert bill["speech"].cost == 8 * Decimal("60e-6")
    assert float(bill["transcription"].cost) == pytest.approx(heard.duration / 60 * 0.006, abs=1e-5)
    silence = audio.encode(np.zeros(24_000 * 40, np.int16))
    assert client.audio.transcriptions.create(model="w", file=silence, response_format="text").strip() == ""
    for options, cause in (
        ({"file": b"not sound"}, "must hold"),
        ({"file": mp3, "language": "xx"}, "language"),
    ):
        with pytest.raises(openai.BadRequestError, match=cause):
            client.audio.transcriptions.create(model="whisper-1", **options)


@pytest.mark.slow
def test_the_same_text_is_always_spoken_alike(client, question):
    again = client.audio.speech.create(model="tts-1", voice="alloy", input=QUESTION, response_format="pcm")
    assert question and again.content == question


@pytest.mark.parametrize("kind", ["mp3", "opus", "aac", "flac", "wav"])
def test_every_format_keeps_the_sound(kind):
    tone = (8_000 * np.sin(np.arange(24_000) * 2 * np.pi * 440 / 24_000)).astype(np.int16)
    again = audio.decode(audio.encode(tone, kind))
    assert np.abs(np.fft.rfft(again, 24_000)).argmax() == 440 and abs(len(again) - len(tone)) < 3_000


def test_a_playlist_cannot_make_it_open_another_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "private.wav").write_bytes(audio.encode(np.ones(2_400, np.int16)))
    with pytest.raises(InvalidInput):
        audio.decode(b"ffconcat version 1.0\nfile private.wav\n")


@pytest.mark.slow
def test_a_text_turn_and_what_the_socket_refuses(client, served):
    gauges = served[1].instruments.gauges
    with client.realtime.connect(model="small") as connection:
        connection.session.update(
            session={"type": "realtime", "output_modalities": ["text"], "max_output_tokens": 2}
        )
        type_in(connection, "Hello")
        connection.response.create()
        events = until(connection, "response.done")
        assert "".join(e.delta for e in events if e.type == "response.output_text.delta") == "Once more. " * 2
        assert (events[-1].response.status, events[-1].response.usage.output_tokens) == ("incomplete", 2)
        response_id = events[-1].response.id
        logged = eventually(lambda: [one for one in gauges.api_calls(20) if one.id in response_id])
        assert gauges.monitor.find(response_id).id == logged[0].id
        connection.response.create()  # with nothing new from the user
        assert until(connection, "response.done")[-1].response.status == "incomplete"
        for event, cause in (
            ({"type": "response.cancel"}, "No response"),
            ({"type": "input_audio_buffer.commit"}, "less than"),
            ({"type": "input_audio_buffer.append", "audio": "%"}, "base64"),
            ({"type": "session.update", "session": {"knobs": {"rate_limit": False}}}, "cannot loosen"),
            ({"type": "dance"}, "unknown"),
        ):
            connection.send(event)
            assert cause in until(connection, "error")[-1].error.message
        served[1].revoke_key(client.api_key)
        connection.response.create()
        assert until(connection, "error")[-1].error.code == "invalid_api_key"
    with pytest.raises(InvalidStatus, match="401"):
        client.realtime.connect(model="small").enter()


@pytest.mark.slow
def test_speech_starts_a_turn_and_interrupts_it_and_the_unheard_rest_is_dropped(client, served, question):
    with client.realtime.connect(model="small") as connection:
        speak(connection, bytes(48_000) + question + bytes(48_000))
        events = {event.type: event for event in until(connection, "response.output_audio.delta")}
        assert 900 < events["input_audio_buffer.speech_started"].audio_start_ms < 1_300
        assert "france" in events["conversation.item.input_audio_transcription.completed"].transcript.lower()
        assert served[2].open_calls  # the first sentence is out while the model is still writing

        speak(connection, question[:24_000])
        response = until(connection, "response.done")[-1].response
        assert (response.status, response.status_details.reason) == ("cancelled", "turn_detected")
        assert response.usage.output_tokens < 256
        connection.conversation.item.truncate(item_id=response.output[0].id, content_index=0, audio_end_ms=0)
        connection.conversation.item.retrieve(item_id=response.output[0].id)
        assert until(connection, "conversation.item.retrieved")[-1].item.content[0].transcript == ""


def test_turns_are_found_alike_however_the_sound_is_cut_up():
    noise = np.random.default_rng(0).integers(-5_000, 5_000, 24_000).astype(np.int16)
    quiet = np.zeros(24_000, np.int16)
    sound = np.concatenate(
        [noise[:480], quiet, noise, quiet[:4_800], noise, quiet]
    )  # a click, and a short pause
    for pieces in (1, 97):
        ear = TurnTaking()
        edges = [edge for piece in np.array_split(sound, pieces) for edge in ear.hear(piece, 0.5, 500)]
        assert edges == [(True, 1_020), (False, 3_720)]


def test_without_the_extra_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(NotInstalled, match=r"run\.py --voice") as raised:
        audio.decode(b"")
    assert translated(raised.value).status == 501


@pytest.mark.slow
def test_long_recordings_in_small_files_take_turns_in_memory(tmp_path):
    def silence(seconds):
        return "silence.flac", audio.encode(np.zeros(24_000 * seconds, np.int16), "flac")

    half_an_hour = silence(1_800)
    decoded_bytes = 2 * 24_000 * 1_800
    with (
        gateway(home=tmp_path, api_knobs=NO_MODEL_STAGES) as (url, process),
        Workbench(home=tmp_path) as bench,
    ):
        transcribe = client_of(url, bench.create_key("archive", "enterprise")).audio.transcriptions.create
        transcribe(model="whisper-1", file=silence(1))
        memory = psutil.Process(process.pid).memory_info
        before = peak = memory().rss
        with ThreadPoolExecutor(6) as threads:
            calls = [threads.submit(transcribe, model="whisper-1", file=half_an_hour) for _ in range(6)]
            while wait(calls, timeout=0.01).not_done:
                peak = max(peak, memory().rss)
    assert [call.result().usage.seconds for call in calls] == [1_800] * 6
    assert peak - before < 4 * decoded_bytes
