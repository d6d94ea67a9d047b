"""operf --heap on what goes around malloc: other allocators, private bindings and mmap."""

import shutil
import subprocess

import pytest

LIBRARIES = "c.so.6", "jemalloc.so.2", "tcmalloc_minimal.so.4", "mimalloc.so.2"
MIB = 1 << 20


def find_library(name):
    path = subprocess.check_output(["gcc", f"-print-file-name=lib{name}"], text=True).strip()
    if "/" not in path:
        pytest.skip(f"needs lib{name}")
    return path


def record(work, *command, **options):
    """Records @command, which must print what it does alone, and get no warning."""
    done = work.run("operf", "--heap=1", *command, **options)
    assert "of their own" not in done.stderr
    assert done.stdout == work.out(*command, **options)


def only(figures, *names):
    return {name: figures[name] for name in names if figures[name]}


@pytest.mark.parametrize("binding", ["-Wl,-z,lazy", "-fno-plt"])
@pytest.mark.parametrize("library", LIBRARIES)
def test_each_function_of_an_allocator_counts_once(work, library, binding):
    path = find_library(library)
    work.provide("objects.o", "allocators.cc", "-c", binding, compiler="g++")
    work.compile("program", "objects.o", binding, "-Wl,--no-as-needed", path, compiler="g++")
    record(work, "./program", *([] if "mimalloc" in library else ["throw"]))
    truth = {"forms": (12, 1536), "plain": (3, 940), "keep": (1, 777), "early::early()": (1, 555)}
    if library != "c.so.6":
        truth["own"] = 4, 1000
    counts, sizes = work.figures("alloc-count"), work.figures("alloc-bytes")
    assert {name: (counts[name], sizes[name]) for name in truth} == truth
    assert only(work.figures("leaked-bytes"), *truth) == {"keep": 777}


@pytest.mark.parametrize("library", LIBRARIES)
def test_mappings_are_those_of_the_program_alone(work, library):
    work.compile("program", "mappings.c", "-Wl,--no-as-needed", find_library(library))
    record(work, "./program")
    made = {"arena": 8, "begin_buffer": 3, "grow_buffer": 6, "commit": 7}
    assert work.figures("mmap-bytes") == {name: size * MIB for name, size in made.items()}
    kept = {"arena": 5, "grow_buffer": 6, "commit": 6}
    assert work.figures("mapped-bytes") == {name: size * MIB for name, size in kept.items()}
    assert only(work.figures("live-bytes"), "large_block", *made) == {"large_block": 100 * MIB}


def test_a_diff_takes_mappings_as_exact(work):
    for size in 1, 2:
        call = f"mmap(0, {size} << 16, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)"
        work.write("small.c", f"#include <sys/mman.h>\nint main(void) {{ return !{call}; }}")
        work.compile("small", "small.c")
        work.run("operf", "--heap", "./small")
    assert "Total: 100.0% more" in work.out("opdiff", "--measure=mapped-bytes")


PLUGIN = """#include <stdlib.h>
    #include <string.h>
    #include <sys/mman.h>
    void *volatile kept;
    void (*volatile by_pointer)(void *) = free;
    void release(void *block) { by_pointer(block); }
    void churn(void) { for (int i = 0; i < 10; i++) free(kept = realloc(malloc(10), 90)); }
    void keep(void) { kept = malloc(321); kept = mmap(0, 1 << 20, 3, MAP_PRIVATE | MAP_ANON, -1, 0); }
    void copy(void) { free(kept = strdup("text")); }"""

HOST = """#include <dlfcn.h>
    #include <stdio.h>
    #include <stdlib.h>
    #define CALL(name, argument) ((void (*)(void *))dlsym(plugin, name))(argument)
    void *plugin;
    __attribute__((noipa)) void give(void) { CALL("release", malloc(1 << 20)); }
    int main(int count, char **words) {
        plugin = OPEN;
        if (!plugin) return puts(dlerror());
        CALL("churn", 0); CALL("keep", 0); CALL("copy", 0);
        if (count > 1) give();
        printf("%s\\n", dlerror() ? "stale error" : "done");
    }"""


def build_host(work, opening, *options):
    work.write("plugin.c", PLUGIN)
    work.write("host.c", HOST)
    work.provide("plugin.so", "plugin.c", "-shared", "-fPIC", "-fno-builtin", "-O0")
    work.compile("host", "host.c", "-O0", f"-DOPEN={opening}", *options)


def assert_plugin_is_whole(work):
    assert only(work.figures("alloc-bytes"), "churn", "keep") == {"churn": 1000, "keep": 321}
    assert work.inclusive("alloc-bytes")["copy"] == 5
    leaks = work.inclusive("leaked-bytes")
    assert only(leaks, "churn", "keep", "copy", "give") == {"keep": 321}
    assert work.figures("mapped-bytes") == {"keep": MIB}


@pytest.mark.parametrize(
    "opening",
    [
        'dlopen("./plugin.so",RTLD_NOW|RTLD_DEEPBIND)',
        'dlopen("./plugin.so",RTLD_LAZY|RTLD_DEEPBIND)',
        'dlmopen(LM_ID_NEWLM,"./plugin.so",RTLD_NOW)',
        'dlmopen(LM_ID_NEWLM,"plugin.so",RTLD_LAZY)',
    ],
)
def test_a_library_with_bindings_of_its_own_is_recorded(work, opening):
    build_host(work, opening)
    record(work, "./host", "give", env={"LD_LIBRARY_PATH": "."})
    assert work.figures("alloc-bytes")["give"] == MIB
    assert_plugin_is_whole(work)


def test_a_namespace_keeps_its_own_allocator(work):
    opening = 'dlmopen(LM_ID_NEWLM,"./plugin.so",RTLD_LAZY)'
    build_host(work, opening, "-Wl,--no-as-needed", find_library("jemalloc.so.2"))
    record(work, "./host")
    assert_plugin_is_whole(work)


def test_a_namespace_that_depends_on_its_caller_is_opened_and_warned_of(work):
    build_host(work, 'dlmopen(LM_ID_NEWLM,"plugin.so",RTLD_NOW)', "-Wl,-rpath,$ORIGIN")
    done = work.run("operf", "--heap=1", "./host", "give")
    assert done.stdout == "done\n" and "may read as leaked" in done.stderr


def test_a_separate_heap_is_warned_of(work):
    """The block from malloc() goes with its heap, unseen."""
    work.write(
        "heaps.c",
        """void *mi_heap_new(void), *mi_heap_set_default(void *), *malloc(unsigned long);
        void mi_heap_destroy(void *), *volatile kept;
        int main(void) {
            void *heap = mi_heap_new();
            mi_heap_set_default(heap);
            kept = malloc(1000);
            mi_heap_destroy(heap);
        }""",
    )
    work.compile("heaps", "heaps.c", find_library("mimalloc.so.2"))
    assert "may read as leaked" in work.run("operf", "--heap=1", "./heaps").stderr


def test_an_allocator_that_is_opened_later_is_warned_of(work):
    path = find_library("tcmalloc_minimal.so.4")
    work.write("late.c", f'#include <dlfcn.h>\nint main(void) {{ return !dlopen("{path}", 1); }}')
    work.compile("late", "late.c")
    assert "of their own: 1;" in work.run("operf", "--heap=1", "./late").stderr


def test_a_wrapper_around_malloc_does_not_count_it_twice(work):
    work.write(
        "wrapper.c",
        """#include <dlfcn.h>
        #include <stddef.h>
        void *malloc(size_t size) { return ((void *(*)(size_t))dlsym(RTLD_NEXT, "malloc"))(size); }""",
    )
    work.compile("wrapper.so", "wrapper.c", "-shared", "-fPIC", "-O0")
    build_host(work, 'dlopen("./plugin.so",RTLD_LAZY)', "-Wl,--no-as-needed", "./wrapper.so")
    record(work, "./host", "give")
    assert work.inclusive("alloc-bytes")["give"] == MIB
    assert_plugin_is_whole(work)


@pytest.mark.skipif(not shutil.which("redis-check-rdb"), reason="needs Redis")
def test_redis_gets_no_warning_of_its_allocator(work):
    record(work, "redis-check-rdb", "--version")
