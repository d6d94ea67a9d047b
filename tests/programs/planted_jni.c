/* The native methods of Planted.java. */
#include <jni.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, char *options, void *reserved);
JNIEXPORT jlong JNICALL Java_Planted_inC(JNIEnv *java, jclass class, jlong x);
JNIEXPORT void JNICALL Java_Planted_die(JNIEnv *java, jclass class);
JNIEXPORT void JNICALL Java_Planted_holdParent(JNIEnv *java, jclass class, jboolean is_held);

static __attribute__((noinline)) unsigned long work_in_c(unsigned long x)
{
	for (unsigned i = 0; i < 20000; i++)
		x = (x ^ x >> 7) * 0x9e3779b97f4a7c15 + i;
	return x;
}

JNIEXPORT jlong JNICALL Java_Planted_inC(JNIEnv *java, jclass class, jlong x)
{
	jmethodID method = (*java)->GetStaticMethodID(java, class, "calledBack", "(J)J");

	return (*java)->CallStaticLongMethod(java, class, method, work_in_c((unsigned long)x)) + 1;
}

JNIEXPORT void JNICALL Java_Planted_die(JNIEnv *java, jclass class)
{
	(void)java;
	(void)class;
	raise(SIGKILL);
}

JNIEXPORT void JNICALL Java_Planted_holdParent(JNIEnv *java, jclass class, jboolean is_held)
{
	(void)java;
	(void)class;
	kill(getppid(), is_held ? SIGSTOP : SIGCONT);
}

/* As an agent, the library keeps the JVM busy for 0.8 s before that has an interpreter. */
JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, char *options, void *reserved)
{
	volatile unsigned long sink = 1;

	(void)vm;
	(void)options;
	(void)reserved;
	while (clock() < CLOCKS_PER_SEC / 10 * 8)
		sink = work_in_c(sink);
	return JNI_OK;
}
