"""The package runs inside someone's trainer or notebook."""

import concurrent.futures
import os
import signal
import threading

import togguf
from support import WithCheckpoint, command


class Host(WithCheckpoint):
    def test_callbacks_run_on_the_calling_thread(self):
        calls = []
        togguf.convert(
            self.model, self.output, progress=lambda *amounts: calls.append((threading.get_ident(), *amounts))
        )
        self.assertEqual({thread for thread, _, _ in calls}, {threading.get_ident()})
        self.assertTrue(calls[-1][1] == calls[-1][2] > 0)

    def test_an_exception_from_a_callback_stops_the_work_and_frees_the_output(self):
        with self.assertRaises(ZeroDivisionError):
            togguf.convert(self.model, self.output, on_step=lambda step: 1 / 0)
        self.assertFalse(self.output.exists())
        togguf.convert(self.model, self.output)

    def test_python_runs_meanwhile_and_ctrl_c_stops_the_work(self):
        # The library blocks on a pipe. Only another Python thread can interrupt it, and then feed it.
        os.mkfifo(pipe := self.folder / "template")
        interrupted = threading.Event()

        def on_signal(*_):
            interrupted.set()
            raise KeyboardInterrupt

        def interrupt_then_feed():
            with open(pipe, "w") as template:
                os.kill(os.getpid(), signal.SIGINT)
                self.was_prompt = interrupted.wait(30)
                template.write("{{ messages }}")

        self.addCleanup(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, on_signal))
        (other := threading.Thread(target=interrupt_then_feed, daemon=True)).start()
        with self.assertRaises(KeyboardInterrupt):
            togguf.convert(self.model, self.output, chat_template=pipe)
        other.join()
        self.assertEqual((self.was_prompt, self.output.exists()), (True, False))
        togguf.convert(self.model, self.output)

    def test_threads_convert_at_once(self):
        outputs = [self.folder / f"{index}.gguf" for index in range(3)]
        with concurrent.futures.ThreadPoolExecutor() as pool:
            list(pool.map(lambda output: togguf.convert(self.model, output, "q8_0"), outputs))
        self.assertEqual(len({output.read_bytes() for output in outputs}), 1)

    def test_what_the_host_holds_does_not_shrink_the_budget(self):
        result = self.in_new_process("""
def planned(**more):
    held = int(open("/proc/self/statm").read().split()[1]) * __import__("mmap").PAGESIZE
    return togguf.convert(model, dry_run=True, threads=2, **more).planned_memory - held
planned()
alone = planned()
ballast = b"x" * (520 << 20)
print([abs(planned(**more) - alone) < 1 << 20 for more in ({}, {"memory": "200M"})])
""")
        self.assertEqual(result.stdout, "[True, True]\n", result.stderr)

    def test_signals_threads_descriptors_and_the_allocator_stay_as_they_were(self):
        result = self.in_new_process("""
import faulthandler, os, signal
def state():
    lines = [line for line in open("/proc/self/status") if line.startswith(("SigBlk", "SigIgn", "SigCgt", "Threads"))]
    return lines, os.listdir("/proc/self/fd"), dict(os.environ)
import threading; (first := threading.Thread()).start(); first.join()  # glibc then takes a signal of its own
faulthandler.enable()
while "Threads:\\t1\\n" not in (before := state())[0]: pass
togguf.convert(model, output, io="mmap")
print(any(state() == before for _ in range(10000)), "mimalloc" in open("/proc/self/maps").read(), flush=True)
signal.raise_signal(signal.SIGBUS)
""")
        self.assertEqual((result.stdout, result.returncode), ("True False\n", -signal.SIGBUS), result.stderr)
        self.assertTrue(result.stderr.startswith("Fatal Python error: Bus error"), result.stderr)

    def test_a_forked_child_converts_after_its_parent(self):
        result = self.in_new_process("""
import multiprocessing
togguf.convert(model, output)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply(togguf.convert, (model, output, "q8_0")).outputs[0].type)
""")
        self.assertEqual(result.stdout, "Q8_0\n", result.stderr)

    def test_the_command_has_the_programs_exit_status(self):
        self.assertEqual(command("--version").stdout, f"togguf {togguf.__version__}\n")
        self.assertEqual(command("convert", check=False).returncode, 2)
