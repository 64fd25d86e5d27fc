"""libFuzzer on the module's parsers, under ASan and UBSan; see driver.c.

TPOOL_SEED gives another seed, and TPOOL_FUZZ_RUNS multiplies the runs.
"""
import os
import platform
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from rig import Httpd, module_path
from rig.system import SOURCE

# APR's rings take offsets from a null pointer. A real access still crashes.
SANITIZERS = ["-fsanitize=address,undefined,fuzzer-no-link",
              "-fno-sanitize=null,pointer-overflow",
              "-fno-sanitize-recover=all", "-shared-libsan"]
FORM = ["TPoolMaxThreads=", "TPoolQueueSize=", "TPoolQueueTimeout=",
        "TPoolRejectPolicy=Discard", "TPoolAutoSize=On", "TPoolMinThreads=",
        "TPoolDryRun=On", "pool=p", "action=", "pause", "reset", "&", "%00"]

# name: its runs, and words to start from and to insert
TARGETS = {
    "setting": (30000, ["10000", "100000", "24h", "1ms", "1.5", "seconds",
                        " min", "Adaptive", "CallerRuns", "429", "0x", "e1"]),
    "name": (30000, ["none", "n" * 63]),
    "priority": (30000, ["Low", "Normal", "High", "-4", "4294967296"]),
    "query": (3000, ["json", "detail", "history", "health", "auto", "pool=p",
                     "prometheus", "cards=p,q,", "asset=page.js", "version=",
                     "&", "<zz", "%3Czz", "%00"]),
    "form": (100000, FORM),
    "template": (15000, ["{{value}}", "<zz"]),
    "frames": (50000, ["\0\0\1\0\1"]),
    "tunnel": (50000, ["HTTP/1.1 101", "HTTP/1.0 200", "HTTP/1.1 100", "\n"]),
    "chunks": (30000, ["1\r\nx\r\n", "0\r\n", "\r\n", "f" * 16, ";x"]),
}


def output(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def runtime(name, suffix):
    return output("clang", f"-print-file-name=libclang_rt.{name}-"
                           f"{platform.machine()}.{suffix}").strip()


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    """The module's sources and the targets, in one instrumented object."""
    folder = tmp_path_factory.mktemp("fuzz")
    build = module_path().parents[2]
    flags = output(
        "make", "-s", "-C", build / "mod_tpool", "-f", "Makefile", "-f", "-",
        "flags", input="flags:\n\t@printf '%s\\n' $(DEFS) $(AM_CPPFLAGS)"
    ).splitlines()
    sources = {*SOURCE.glob("mod_tpool/*.c"), *SOURCE.glob("tests/fuzz/*.c"),
               build / "mod_tpool/embedded.c"}

    def compile_one(source):
        path = folder / f"{source.parent.name}-{source.stem}.o"
        output("clang", *flags, *SANITIZERS, "-g1",
               "-fPIC", "-c", source, "-o", path, cwd=build / "mod_tpool")
        return path

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        objects = list(threads.map(compile_one, sorted(sources)))
    output("clang", "-shared", *SANITIZERS, *objects,
           runtime("fuzzer_no_main", "a"), f"-L{build}/lib/.libs",
           f"-Wl,-rpath,{build}/lib/.libs", "-ltpool", "-ljansson", "-lm",
           "-lstdc++", "-o", folder / "mod_fuzz.so")
    return folder / "mod_fuzz.so"


@pytest.mark.parametrize("target", TARGETS)
def test_properties_hold(module, tmp_path, target):
    runs, words = TARGETS[target]
    runs *= int(os.environ.get("TPOOL_FUZZ_RUNS", 1))
    (tmp_path / "words").write_text("".join(
        '"%s"\n' % "".join(f"\\x{byte:02x}" for byte in word.encode())
        for word in words))
    (tmp_path / "corpus").mkdir()
    for number, word in enumerate(words):
        (tmp_path / "corpus" / str(number)).write_text(word)
    server = Httpd(f"""
        LoadModule tpool_module {module}
        LoadModule fuzz_module {module}
        <TPool p>
        </TPool>
        <TPool q>
        </TPool>
        TPoolStatusAdmin On
        LogLevel crit
        Fuzz {target} -runs={runs} -seed={os.environ.get("TPOOL_SEED", 1)} \
            -max_len=200 -len_control=0 -timeout=20 -dict={tmp_path}/words \
            -artifact_prefix={tmp_path}/ {tmp_path}/corpus
        """, mpm="prefork", tpool=False, env={
        "LD_PRELOAD": runtime("asan", "so"),
        "ASAN_OPTIONS": "detect_leaks=0:handle_abort=1:intercept_strstr=0"})
    try:
        result = server.check_config()
    finally:
        server.close()
    assert f"Done {runs} runs" in result.stdout, result.stdout[-6000:]
    assert result.returncode == 0
