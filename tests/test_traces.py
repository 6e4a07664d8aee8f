import json

import pytest

from workbench.core.errors import InvalidInput
from workbench.core.notices import collecting
from workbench.evals.suites import read_suite
from workbench.sim.cluster.traces import read_trace

AZURE = "TIMESTAMP,ContextTokens,GeneratedTokens\n"


@pytest.mark.parametrize(
    "text",
    [
        AZURE + "2023-11-16 23:59:59.0000000,1374,44\n2023-11-17 00:00:01.5000000,396,109",
        AZURE + '2024-05-10 00:00:02.5+00:00,396,109\n2024-05-10 00:00:00+00:00,"1,374",44.0',
        AZURE + "11/16/23 11:59:59 PM,1374,44\n11/17/23 12:00:01.5 AM,396,109",
        AZURE + "05/10/2024 23:59:59,1374,44\n06/10/2024 00:00:01.5,396,109",
        AZURE + "12/10/2024 23:59:59,1374,44\n13/10/2024 00:00:01.5,396,109",
        "\ufeffExport\r\n\r\ntimestamp;context_tokens;generated tokens\r\n"
        "16.11.2023 08:00:00,0;1.374;44\r\n;;\r\n16.11.2023 08:00:02,5;396;109\r\n",
        "Time (s);Prompt tokens;Completion tokens\n1,000;1374;44\n3,500;396;109",
        "time_ms\tinput\toutput\n1000\t1374\t44\n3500\t396\t109",
        "timestamp,input_tokens,output_tokens\n1700000000000,1374,44\n1700000002500,396,109",
        "timestamp,input_tokens,output_tokens\n1700000000000000,1374,44\n1700000002500000,396,109",
        "arrival_us,input,output\n0,1374,44\n2500000,396,109",
        AZURE + "2024-01-05 10:00:00 EST,1374,44\n2024-01-05 15:00:02.5 UTC,396,109",
        "arrived_at,num_prefill_tokens,num_decode_tokens\n0.0,1374,44\n2.5,396,109",  # Vidur
        '{"chat_id": 1, "timestamp": 61.0, "input_length": 1374, "output_length": 44}\n'  # Bailian
        '{"chat_id": 2, "timestamp": 63.5, "input_length": 396, "output_length": 109}',
        'timestamp,input_length,output_length,hash_ids\n0,1374,44,"[0, 1]"\n"2,500",396,109,[0]',
        '{"timestamp": 0, "input_length": 1374, "output_length": 44, "hash_ids": [0, 1, 2]}\n\n'
        '{"timestamp": 2500, "input_length": 396, "output_length": 109, "hash_ids": []}',
    ],
)
def test_every_spelling_reads_the_same(text):
    assert [request[:3] for request in read_trace(text.encode())] == [(0, 1374, 44), (2.5, 396, 109)]


@pytest.mark.parametrize(("mark", "indent"), [("", None), ("", 2), ("\ufeff", None), ("\ufeff\r\n", "\t")])
def test_a_trace_or_a_suite_can_be_a_json_array(mark, indent):
    def saved(*rows):
        return (mark + json.dumps(rows, indent=indent)).encode()

    trace = saved(
        {"timestamp": 0, "input_length": 600, "output_length": 9, "hash_ids": [4, 5]},
        {"timestamp": 1500, "input_length": 30, "output_length": 7, "hash_ids": [6]},
    )
    assert [(*one[:3], one.prefix) for one in read_trace(trace)] == [(0, 600, 9, (4, 5)), (1.5, 30, 7, (6,))]
    (case,) = read_suite("mine.json", saved({"question": "Two and two?", "answer": ["four", 4]}))
    assert (case.input, case.expected) == ("Two and two?", ("four", "4"))


def test_hash_ids_become_prefixes():
    line = b'{"timestamp": 0, "input_length": 1100, "output_length": 1, "hash_ids": [0, 7.0, "9"]}'
    assert read_trace(line)[0].prefix == (0, 7, 9)


@pytest.mark.parametrize(
    ("rows", "complaint"),
    [
        ("0,1,1\n1,-5,1", "Line 3: '-5' is not a whole number"),
        ("0,1.5,1", "Line 2: '1.5' is not a whole number"),
        ("0,1,1\n\n1,,1", "Line 4: It has no input"),
        ("soon,1,1", "Line 2: 'soon' is neither"),
        ("nan,1,1", "Line 2"),
        ("15:46.7,1,1", "Line 2: A spreadsheet has cut"),
        ("0,1,1\n2024-01-01,1,1", "Line 3: The times must be all"),
        ("2020-01-01,1,1\n2024-01-01,1,1", "spans 1,461 days"),
        ("\n".join(f"{45246.76 + n / 1e5},1,1" for n in range(200)), "day numbers"),
        ("", "no rows"),
    ],
)
def test_a_bad_trace_says_where_and_why(rows, complaint):
    with pytest.raises(InvalidInput, match=complaint):
        read_trace((AZURE + rows).encode())


def test_burstgpt_is_read_and_its_other_columns_are_named():
    header = "Timestamp,Model,Request tokens,Response tokens,Total tokens,Log Type\n"
    with collecting() as notices:
        trace = read_trace(f"{header}5,ChatGPT,472,18,490,API log\n45,GPT-4,900,0,900,API log".encode())
    assert [request[:3] for request in trace] == [(0, 472, 18), (40, 900, 1)]
    assert "Model, Total tokens, Log Type" in notices[0]


@pytest.mark.parametrize(
    ("data", "cause"), [(b" \n", "empty"), (b'// mine\n[{"time": 0}]', "JSON with something")]
)
def test_a_file_with_no_header_is_told_the_real_cause(data, cause):
    with pytest.raises(InvalidInput, match=cause):
        read_trace(data)


@pytest.mark.parametrize("heading", ["created_at", "startTime", "Received At", "ts"])
def test_a_gateways_log_is_read_by_its_own_name_for_the_time(heading):
    rows = "2026-03-01T10:00:02Z,30,4\n2026-03-01T10:00:00Z,10,2\n"
    trace = read_trace(f"{heading},prompt_tokens,completion_tokens\n{rows}".encode())
    assert [(one.at, one.input) for one in trace] == [(0, 10), (2, 30)]


def test_a_header_that_lacks_one_column_is_told_which():
    with pytest.raises(InvalidInput, match="The nearest line has no time"):
        read_trace(b"when,input,output\n0,10,2\n")
