import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.function.LongUnaryOperator;

/** Known profiles. The arguments are a situation, and the CPU time to spend in it, in ms. */
public class Planted {
    static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
    static long sink = 1;

    static long sixty(long x, int n) {
        x ^= 60;
        for (int i = 0; i < n; i++) x = (x ^ x >>> 7) * 0x9e3779b97f4a7c15L + i; // hot: sixty
        return x;
    }

    static long thirty(long x, int n) {
        x ^= 30;
        for (int i = 0; i < n; i++) x = (x ^ x >>> 7) * 0x9e3779b97f4a7c15L + i; // hot: thirty
        return x;
    }

    static long ten(long x, int n) {
        x ^= 10;
        for (int i = 0; i < n; i++) x = (x ^ x >>> 7) * 0x9e3779b97f4a7c15L + i; // hot: ten
        return x;
    }

    /** The rounds vary in length, so that they cannot keep step with the samples. */
    static long split(long x, int mean) {
        int n = mean / 2 + (int) ((x >>> 33) % mean);
        x = sixty(x, 6 * n); // calls: sixty
        x = thirty(x, 3 * n); // calls: thirty
        return ten(x, n); // calls: ten
    }

    /** Straight code, which leaves no record where it is inlined. */
    static long straight(long x) {
        return x / (x >>> 40 | 3) * 0x9e3779b97f4a7c15L ^ x; // hot: straight
    }

    static long bystander(long x) {
        return kept(x) + 1;
    }

    static long kept(long x) {
        return x + 1;
    }

    static long neighbours(long x) {
        for (int i = 0; i < 1000; i++) {
            x = straight(straight(straight(straight(straight(straight(x))))));
            x = straight(straight(straight(straight(straight(straight(x))))));
            x = bystander(x);
        }
        return x;
    }

    /** The loop's only record is that of the call, which lies on both sides of the straight code. */
    static long follower(long x) {
        for (int i = 0; i < 1000; i++) {
            x = bystander(x);
            x = straight(straight(straight(straight(straight(straight(x))))));
        }
        return x;
    }

    interface Shape {
        long area(long a, long b, long c, long d, long e, long f, long g, long h, long i);
    }

    static final Shape[] SHAPES = {
        (a, b, c, d, e, f, g, h, i) -> second(a + i),
        (a, b, c, d, e, f, g, h, i) -> second(b + h),
        (a, b, c, d, e, f, g, h, i) -> second(c + g),
    };

    /** Calls and nothing else, so that most samples are in prologues, epilogues and stubs. */
    static long first(long x) {
        for (int i = 0; i < 3000; i++) x = SHAPES[i % 3].area(x, x, x, x, x, x, x, x, i);
        return x;
    }

    static long second(long x) {
        return third(x) + 1;
    }

    static long third(long x) {
        return fourth(x) + 1;
    }

    static long fourth(long x) {
        return x + 1;
    }

    static native long inC(long x);

    static long calledBack(long x) {
        return ten(x, 20000);
    }

    static long descend(long x, int depth) {
        return depth == 0 ? ten(x, 200000) : descend(x, depth - 1) + 1;
    }

    /** The compiler drops the branch, and has to give the code up when it is first taken. */
    static boolean isLate;

    static long changing(long x) {
        return isLate ? thirty(x, 3000) : sixty(x, 1500);
    }

    public static class Guest000 implements LongUnaryOperator {
        public long applyAsLong(long x) {
            for (int i = 0; i < 2000; i++) x = (x ^ x >>> 7) * 0x9e3779b97f4a7c15L + i;
            return x;
        }
    }

    static class Loader extends ClassLoader {
        LongUnaryOperator guest(int number) throws Exception {
            String text = Files.readString(Paths.get("Planted$Guest000.class"), LATIN);
            byte[] bytes = text.replace("Guest000", "Guest" + (100 + number)).getBytes(LATIN);
            Class<?> loaded = defineClass(null, bytes, 0, bytes.length);
            return (LongUnaryOperator) loaded.getConstructor().newInstance();
        }

        static final java.nio.charset.Charset LATIN = java.nio.charset.StandardCharsets.ISO_8859_1;
    }

    static void even(long ms, int number) throws Exception {
        spend(ms, new Loader().guest(number));
    }

    static void odd(long ms, int number) throws Exception {
        spend(ms, new Loader().guest(number));
    }

    /**
     * Each class is unloaded before the next is loaded, which then takes its place. The parent
     * process is stopped after the class with the number "stop" has run, and until "resume" has.
     */
    static void unload(long ms) throws Exception {
        System.loadLibrary("planted");
        Thread.sleep(200);
        for (int number = 0; number < 12; number++) {
            if (number % 2 == 0) even(ms / 12, number);
            else odd(ms / 12, number);
            Thread.sleep(Long.getLong("rest", 0));
            if (number == Integer.getInteger("stop", -1)) holdParent(true);
            if (number == Integer.getInteger("resume", -1)) {
                holdParent(false);
                Thread.sleep(200);
            }
            System.gc();
            System.gc();
        }
        System.out.println(ManagementFactory.getClassLoadingMXBean().getUnloadedClassCount());
    }

    static void spend(long ms, LongUnaryOperator work) {
        long end = THREADS.getCurrentThreadCpuTime() + ms * 1000000;
        while (THREADS.getCurrentThreadCpuTime() < end) {
            for (int i = 0; i < 10; i++) sink = work.applyAsLong(sink);
        }
    }

    public static void main(String[] arguments) throws Exception {
        long ms = Long.parseLong(arguments[1]);
        switch (arguments[0]) {
        case "split":
            spend(ms, x -> split(x, 2000));
            break;
        case "announce":
            spend(300, x -> split(x, 2000));
            System.out.println("running");
            spend(ms, x -> split(x, 2000));
            break;
        case "killed":
            System.loadLibrary("planted");
            spend(ms, x -> split(x, 2000));
            die();
            break;
        case "neighbours":
            spend(ms, Planted::neighbours);
            break;
        case "follower":
            spend(ms, Planted::follower);
            break;
        case "calls":
            spend(ms, Planted::first);
            break;
        case "native":
            System.loadLibrary("planted");
            spend(ms, Planted::inC);
            break;
        case "deep":
            spend(ms, x -> descend(x, 5000));
            break;
        case "recompile":
            spend(ms * 2 / 3, Planted::changing);
            isLate = true;
            spend(ms / 3, Planted::changing);
            break;
        case "unload":
            unload(ms);
            break;
        case "virtual":
            Runnable task = () -> {
                for (long end = System.nanoTime() + ms * 1000000; System.nanoTime() < end;) {
                    sink = descend(sink, 3);
                    Thread.yield();
                }
            };
            Object thread =
                Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task);
            ((Thread) thread).join();
            break;
        default:
            throw new IllegalArgumentException(arguments[0]);
        }
        Thread.sleep(Long.getLong("linger", 0));
    }

    static native void die();

    static native void holdParent(boolean isHeld);
}
