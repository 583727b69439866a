import pytest

from mammofed.client import audit
from mammofed.client.memory import LARGE, Memory
from mammofed.common.errors import Refused
from mammofed.common.messages import Ask
from mammofed.common.queries.evaluation import Count
from mammofed.common.queries.view import TRAIN


def ask(number):
    return Ask(study="0" * 64, number=number, roster=("a", "b", "c"), queries=(Count(view=TRAIN),))


def test_only_the_latest_large_answer_is_kept(tmp_path):
    memory, replies = Memory(tmp_path), [bytes([n]) * (LARGE + 1) for n in range(3)]
    for number, reply in enumerate(replies):
        memory.remember(ask(number), str(number), reply)
    assert Memory(tmp_path).recall(ask(2), "2") == replies[2]
    assert len(list((tmp_path / "answers").iterdir())) == 1
    with pytest.raises(Refused):
        memory.recall(ask(1), "1")


def test_a_crash_before_the_log_is_written_is_no_alteration(tmp_path, monkeypatch):
    write = audit.write_head

    def crash(log, head, durable):
        if b"release" in head.line:
            raise KeyboardInterrupt
        write(log, head, durable)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(audit, "write_head", crash)
        Memory(tmp_path).remember(ask(0), "0", b"reply")
    assert [entry["event"] for entry in Memory(tmp_path).entries()] == ["release"]


def test_two_holders_of_one_log_keep_one_chain(tmp_path):
    first, second = Memory(tmp_path), Memory(tmp_path)
    for number in range(3):
        first.remember(ask(number), str(number), b"reply")
        second.note(event="approved")
    assert [entry["event"] for entry in first.entries()] == ["release", "approved"] * 3
