"""Each kind of failure, from real child processes."""

import platform
import sys

import pytest

from bisect_nn.errors import ToolchainError
from bisect_nn.failure import Kind, Status

x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="other processors do not trap like this")


def python(code):
    return [sys.executable, "-S", "-c", code]


def test_error_lines_alone_are_no_failure(outcome_of):
    assert outcome_of("echo 'ERROR: no GPU found, using the CPU'").status is Status.PASS


@pytest.mark.parametrize(
    ("fault", "name"),
    [
        ("segv", "SIGSEGV"),
        ("abort", "SIGABRT"),
        ("bus", "SIGBUS"),
        pytest.param("fpe", "SIGFPE", marks=x86_only),
        pytest.param("ill", "SIGILL", marks=x86_only),
    ],
)
def test_a_signal_is_one_failure_whoever_reports_it(outcome_of, faulty, fault, name):
    direct = outcome_of([faulty, fault]).signature
    assert (direct.kind, direct.signal) == (Kind.SIGNAL, name)
    assert direct.matches(outcome_of(f"{faulty} {fault}; exit $?").signature)
    hidden = outcome_of(["bash", "-c", f"{faulty} {fault}; echo done"]).signature
    assert hidden.kind is Kind.CHILD_DIED
    assert direct.matches(hidden)


def test_two_asserts_are_two_failures(outcome_of, faulty):
    first, second = (outcome_of([faulty, fault]) for fault in ("assert", "assert2"))
    assert first.kind is second.kind is Kind.ASSERTION
    assert "rank" in first.summary
    assert not first.signature.matches(second.signature)
    assert not first.signature.matches(outcome_of([faulty, "abort"]).signature)


def test_an_assert_is_seen_under_a_parent_that_hides_the_status(outcome_of, faulty):
    hidden = outcome_of(python(f"import subprocess; subprocess.run(['{faulty}', 'assert'])"))
    assert hidden.kind is Kind.CHILD_DIED
    assert hidden.signature.matches(outcome_of([faulty, "assert"]).signature)


def test_an_uncaught_exception_is_known_by_its_message_and_not_its_numbers(outcome_of, faulty):
    small, large = (outcome_of([faulty, "range", size]) for size in (3, 64))
    assert small.kind is Kind.UNCAUGHT
    assert small.signature.matches(large.signature)
    one, other = (outcome_of([faulty, "throw", text]).signature for text in ("bad Conv", "bad Pad"))
    assert not one.matches(other)


def test_a_child_that_died_under_python_is_a_signal(outcome_of, faulty):
    code = f"import subprocess; subprocess.run(['{faulty}', 'segv'], check=True)"
    assert outcome_of(python(code)).signature.signal == "SIGSEGV"


def test_an_orphans_crash_is_not_hidden_by_the_end_of_another(outcome_of):
    def orphan(name):
        return f"(sh -c 'sleep 0.05; kill -{name} $$' &) | cat; sleep 0.1"

    outcome = outcome_of(f"{orphan('SEGV')}; {orphan('TERM')}")
    assert (outcome.kind, outcome.signature.signal) == (Kind.CHILD_DIED, "SIGSEGV")


def test_a_python_exception_is_known_by_type_message_and_place(outcome_of):
    def raised(line):
        return outcome_of(
            python(f"import atexit; atexit.register(print, 'warning: leaked')\n{line}")
        ).signature

    first = raised("raise ValueError('trivial_x has 3 channels')")
    assert (first.kind, first.code) == (Kind.EXCEPTION, "ValueError")
    assert first.matches(raised("raise ValueError('trivial_y has 64 channels')"))
    assert not first.matches(raised("raise KeyError('trivial_x has 3 channels')"))
    assert not first.matches(raised("raise ValueError('trivial_x has 3 axes')"))
    assert not first.matches(raised("\nraise ValueError('trivial_x has 3 channels')"))


def test_an_exit_is_known_by_its_status_and_its_errors(outcome_of):
    def exited(first, middle, status):
        return outcome_of(f"echo 'error: {first}'; echo 'error: {middle}'; exit {status}").signature

    first = exited("no kernel", "giving up", 1)
    assert first.kind is Kind.EXIT
    assert first.matches(outcome_of("echo 'error: no kernel'; exit 1").signature)
    assert not first.matches(exited("no kernel", "the plan has a cycle", 1))
    assert not first.matches(exited("no memory plan", "giving up", 1))
    assert not first.matches(exited("no kernel", "giving up", 2))


def test_a_status_above_128_may_be_the_programs_own(outcome_of):
    assert outcome_of("exit 255").signature.code == "status 255"


@pytest.mark.parametrize(
    ("script", "kind"), [("true", Kind.NULL_BUILD), (": > a.bin", Kind.NULL_BUILD), ("echo x > a.bin", None)]
)
def test_no_artifact_is_a_null_build(outcome_of, script, kind):
    assert outcome_of(script, expect_file="*.bin").kind is kind


def test_a_hang_is_not_the_signal_that_ended_it(outcome_of):
    assert outcome_of("sleep 100", timeout=0.2).kind is Kind.HANG


def test_running_out_of_memory_is_one_failure_however_it_shows(outcome_of, faulty):
    capped = outcome_of(python("import time; held = b'x' * (200 << 20); time.sleep(100)"), memory=64 << 20)
    assert capped.kind is Kind.OUT_OF_MEMORY
    assert capped.signature.matches(outcome_of([faulty, "alloc"]).signature)
    assert capped.signature.matches(outcome_of(python("bytearray(1 << 60)")).signature)


def test_match_makes_a_log_line_a_failure(outcome_of):
    assert outcome_of("echo 'layer 3 fell back'", match="fell back").kind is Kind.LOG_MATCH
    assert outcome_of("echo 'all offloaded'", match="fell back").status is Status.PASS


@pytest.mark.parametrize(
    "command",
    [
        "no-such-compiler-here",
        "no-such-compiler-here; exit 1",
        "echo 'tool: error while loading shared libraries: libx.so: cannot open'; exit 127",
        "echo 'write: No space left on device'; kill -ABRT $$",
        python("import no_such_module_here"),
    ],
)
def test_a_broken_setup_is_no_verdict_on_the_model(outcome_of, command):
    assert outcome_of(command).status is Status.SETUP


@pytest.mark.parametrize(
    ("script", "kind"),
    [
        ("no-such-dot-here; kill -SEGV $$", Kind.SIGNAL),
        ("no-such-dot-here; echo 'error: cannot tile'; exit 1", Kind.EXIT),
        ("echo \"ModuleNotFoundError: No module named 'plots'\"; kill -SEGV $$", Kind.SIGNAL),
    ],
)
def test_a_missing_optional_part_does_not_hide_the_failure(outcome_of, script, kind):
    assert outcome_of(script).kind is kind


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP"])
def test_a_toolchain_that_was_told_to_stop_decides_nothing(outcome_of, name):
    assert outcome_of(f"kill -{name} $$").status is Status.UNDECIDED


def test_a_busy_licence_is_waited_for_and_then_reported(outcome_of, tmp_path):
    busy = "echo 'License checkout failed'; exit 1"
    once = f"test -e {tmp_path}/asked && exit 0; touch {tmp_path}/asked; {busy}"
    assert outcome_of(once).status is Status.PASS
    with pytest.raises(ToolchainError, match="Gave up"):
        outcome_of(busy, device_wait=0.1)
