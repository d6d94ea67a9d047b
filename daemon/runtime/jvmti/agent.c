/*
 * libjvmti_oprofile.so passes the code that a JVM generates on to libopagent, with its name and
 * lines. Whatever fails here, the JVM starts and runs on.
 */

#include <errno.h>
#include <jvmti.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/runtime/opagent.h"

/* What the JVM says of a method. It allocates each, and leaves NULL what it does not know. */
struct method {
	char *name, *signature, *class_signature, *file;
	jvmtiLineNumberEntry *lines;
	jint line_count;
};

static op_agent_t agent;

/* Prints the type at @signature, such as [Ljava/lang/String;, and returns what follows it. */
static const char *print_type(FILE *out, const char *signature)
{
	static const char letters[] = "BCDFIJSVZ";
	static const char *const names[] = { "byte", "char",  "double", "float",  "int",
					     "long", "short", "void",	"boolean" };
	size_t dimensions = strspn(signature, "[");
	const char *at = signature + dimensions, *letter = *at ? strchr(letters, *at) : NULL;

	if (letter)
		fputs(names[letter - letters], out);
	if (*at == 'L') {
		while (*++at && *at != ';')
			fputc(*at == '/' ? '.' : *at, out);
	}
	while (dimensions--)
		fputs("[]", out);
	return *at ? at + 1 : at;
}

/* Returns a name such as "long com.shop.Cart.total(int, java.lang.String[])", or NULL. */
static char *name_of(const struct method *method)
{
	const char *end = strchr(method->signature, ')');
	char *name = NULL;
	size_t size;
	FILE *out = end ? open_memstream(&name, &size) : NULL;

	if (!out)
		return NULL;
	print_type(out, end + 1);
	fputc(' ', out);
	print_type(out, method->class_signature);
	fprintf(out, ".%s(", method->name);
	for (const char *at = method->signature + 1; at < end;) {
		at = print_type(out, at);
		fputs(at < end ? ", " : "", out);
	}
	fputc(')', out);
	fclose(out);
	return name;
}

/* Returns a path such as com/shop/Cart.java, or NULL. */
static char *path_of(const struct method *method)
{
	const char *package = method->class_signature + 1, *end = strrchr(package, '/');
	int length = end ? (int)(end + 1 - package) : 0;
	char *path;

	return asprintf(&path, "%.*s%s", length, package, method->file) < 0 ? NULL : path;
}

/* Returns the line of the bytecode at @location, or 0. The table need not be sorted. */
static unsigned int line_at(const struct method *method, jlocation location)
{
	jvmtiLineNumberEntry best = { .start_location = -1 };

	for (jint i = 0; i < method->line_count; i++) {
		if (method->lines[i].start_location <= location &&
		    method->lines[i].start_location > best.start_location)
			best = method->lines[i];
	}
	return (unsigned int)best.line_number;
}

/* JVMTI gives the start of each range of code. HotSpot gives its end instead, as @has_ends says. */
static void write_lines(const struct method *method, const void *code,
			const jvmtiAddrLocationMap *map, size_t count, bool has_ends)
{
	struct debug_line_info *lines = calloc(count + 1, sizeof(*lines));
	char *path = path_of(method);
	const void *start = code;
	size_t used = 0;

	for (size_t i = 0; lines && path && i < count + has_ends; i++) {
		struct debug_line_info line = {
			.vma = (uintptr_t)(has_ends ? start : map[i].start_address),
			.lineno = i < count ? line_at(method, map[i].location) : 0,
			.filename = path,
		};

		if (used && lines[used - 1].vma == line.vma)
			used--;
		if (!used || lines[used - 1].lineno != line.lineno)
			lines[used++] = line;
		start = i < count ? map[i].start_address : start;
	}
	op_write_debug_line_info(agent, code, used, lines);
	free(path);
	free(lines);
}

static void JNICALL on_method(jvmtiEnv *jvmti, jmethodID id, jint size, const void *code,
			      jint map_length, const jvmtiAddrLocationMap *map,
			      const void *hotspot_records)
{
	struct method method = { 0 };
	jclass holder;

	(*jvmti)->GetMethodName(jvmti, id, &method.name, &method.signature, NULL);
	if (!(*jvmti)->GetMethodDeclaringClass(jvmti, id, &holder)) {
		(*jvmti)->GetClassSignature(jvmti, holder, &method.class_signature, NULL);
		(*jvmti)->GetSourceFileName(jvmti, holder, &method.file);
	}
	(*jvmti)->GetLineNumberTable(jvmti, id, &method.line_count, &method.lines);

	char *name = method.signature && method.class_signature ? name_of(&method) : NULL;
	void *parts[] = { method.name, method.signature, method.class_signature, method.file,
			  method.lines };

	if (name && !op_write_native_code(agent, name, (uintptr_t)code, code, (unsigned int)size) &&
	    map && map_length > 0 && method.file && method.lines)
		write_lines(&method, code, map, (size_t)map_length, hotspot_records != NULL);
	free(name);
	for (size_t i = 0; i < sizeof(parts) / sizeof(*parts); i++)
		(*jvmti)->Deallocate(jvmti, parts[i]);
}

static void JNICALL on_unload(__attribute__((unused)) jvmtiEnv *jvmti,
			      __attribute__((unused)) jmethodID id, const void *code)
{
	op_unload_native_code(agent, (uintptr_t)code);
}

static void JNICALL on_stub(__attribute__((unused)) jvmtiEnv *jvmti, const char *name,
			    const void *code, jint size)
{
	op_write_native_code(agent, name, (uintptr_t)code, code, (unsigned int)size);
}

/* No event tells of the methods that are compiled while the JVM starts. */
static void JNICALL on_start(jvmtiEnv *jvmti, __attribute__((unused)) JNIEnv *jni,
			     __attribute__((unused)) jthread thread)
{
	(*jvmti)->GenerateEvents(jvmti, JVMTI_EVENT_COMPILED_METHOD_LOAD);
}

static bool listen_to(JavaVM *vm)
{
	static const jvmtiEvent events[] = { JVMTI_EVENT_VM_INIT, JVMTI_EVENT_COMPILED_METHOD_LOAD,
					     JVMTI_EVENT_COMPILED_METHOD_UNLOAD,
					     JVMTI_EVENT_DYNAMIC_CODE_GENERATED };
	static const jvmtiCapabilities needed = { .can_generate_compiled_method_load_events = 1 },
				       wanted = { .can_get_source_file_name = 1,
						  .can_get_line_numbers = 1 };
	static const jvmtiEventCallbacks callbacks = { .VMInit = on_start,
						       .CompiledMethodLoad = on_method,
						       .CompiledMethodUnload = on_unload,
						       .DynamicCodeGenerated = on_stub };
	jvmtiEnv *jvmti;

	if ((*vm)->GetEnv(vm, (void **)&jvmti, JVMTI_VERSION_1_0) ||
	    (*jvmti)->AddCapabilities(jvmti, &needed) ||
	    (*jvmti)->SetEventCallbacks(jvmti, &callbacks, sizeof(callbacks)))
		return false;
	(*jvmti)->AddCapabilities(jvmti, &wanted);
	for (size_t i = 0; i < sizeof(events) / sizeof(*events); i++) {
		if ((*jvmti)->SetEventNotificationMode(jvmti, JVMTI_ENABLE, events[i], NULL))
			return false;
	}
	return true;
}

JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, __attribute__((unused)) char *options,
				    __attribute__((unused)) void *reserved)
{
	/* The flag may be given twice, as on the command line and in JAVA_TOOL_OPTIONS. */
	if (agent)
		return JNI_OK;
	agent = op_open_agent();
	if (!agent)
		fprintf(stderr,
			"jvmti_oprofile: cannot make a jitdump file: %s; set JITDUMPDIR to a "
			"writable directory that is not mounted noexec\n",
			strerror(errno));
	else if (!listen_to(vm))
		fputs("jvmti_oprofile: this JVM does not tell of the code that it compiles\n",
		      stderr);
	return JNI_OK;
}
