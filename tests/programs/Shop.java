// Planted costs for the reports on scripts. The arguments are as those of shop.py.
public class Shop {
	static long sink;

	static long sixty(long h, int n) {
		for (int i = 0; i < 6 * n; i++) h = (h * 31 + i) % 1000003; // the hot line
		return h;
	}

	static long thirty(long h, int n) {
		for (int i = 0; i < 3 * n; i++) h = (h * 31 + i) % 1000003;
		return h;
	}

	static long ten(long h, int n) {
		for (int i = 0; i < n; i++) h = (h * 31 + i) % 1000003;
		return h;
	}

	// The rounds vary in length, so that they cannot keep step with the samples.
	static void split() {
		int n = 50000 + (int) (sink % 100000);

		sink = ten(thirty(sixty(sink, n), n), n);
	}

	static void doze() throws InterruptedException {
		Thread.sleep(90); // the long wait
	}

	static void nap() throws InterruptedException {
		Thread.sleep(30);
	}

	static void large() {
		java.nio.ByteBuffer.allocateDirect(3 << 20); // the large block
	}

	static void small() {
		java.nio.ByteBuffer.allocateDirect(1 << 20);
	}

	public static void main(String[] arguments) throws InterruptedException {
		double seconds = Double.parseDouble(arguments[1]);

		for (int i = 0; arguments[0].equals("split") && i < seconds * 250; i++)
			split();
		for (int i = 0; arguments[0].equals("waits") && i < seconds / 0.12; i++) {
			doze();
			nap();
		}
		for (int i = 0; arguments[0].equals("blocks") && i < seconds * 30; i++) {
			large();
			small();
		}
	}
}
