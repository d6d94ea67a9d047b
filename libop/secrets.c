/*
 * A secret is known by what stands before it. The text is split into words as a shell would, and a
 * value is masked in three places:
 *
 *     after a secret name in its own word   --password=x  ?token=x&a=b  {"secret":"x"}
 *     in the word after such a name         --token x     Authorization: Bearer x
 *     in the user's part of a URL           postgres://app:x@db
 *
 * A word with white space in it may be a command itself, as after "sh -c", so it is split and
 * masked in turn. Where it is unclear how far a secret reaches, the rest of its word is masked.
 */

#include "libop/secrets.h"

#include "libop/text.h"

#define DEEPEST_QUOTING 8
#define LONGEST_COMMAND (256 << 10)
#define LONGEST_NAME 128
#define SHORTEST_TOKEN 16
#define SPACES " \t\r\n"
#define OPERATORS ";&|<>()`"
#define ALNUM G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS
#define NAME_CHARACTERS ALNUM "_.-"

enum pattern {
	SECRET_NAME,
	DOUBTFUL_NAME,
	NAME_ABOUT_SECRET,
	HARMLESS_VALUE,
	SCHEME,
	SCRIPT_OPTION,
	USER_OPTION,
	PATTERNS
};

/* Names are matched in the form that normalise() gives them. */
static const char *const pattern_texts[PATTERNS] = {
	[SECRET_NAME] = "passw(or)?d|pass_?phrase|secrets?(_|$)|credentials?(_|$)|"
			"(token|authorization|cookie|bearer|(^|_)(jwt|psk|creds))(_?\\d+)?$|"
			"(api|access|account|app|auth|client|encryption|licen[cs]e|master|private|"
			"secret|session|shared|signing|subscription)_?(key|token)(_|$)",
	[DOUBTFUL_NAME] = "((^|_|db|require|store|key|ssh|master)(pass|pwd?|auth)|"
			  "(^|_)(pass(in|out|code)|sig|signature))$",
	[NAME_ABOUT_SECRET] = "^(no|ask|skip|use|with|without|enable|disable|show|prompt)_|"
			      "(file|path|dir)$|_(stdin|fd|env|name|id|type|mode|length|size|count|"
			      "url|uri|ttl|timeout|policy|prompt|store|provider|helper|jar)$",
	[HARMLESS_VALUE] = "^(\\d{1,2}$|[.~]{0,2}/|(?i:true|false|yes|no|on|off|none|basic)$)",
	[SCHEME] = "^(?i:bearer|basic|token|digest|negotiate)( +|$)",
	[SCRIPT_OPTION] = "^(-[a-z]{0,3}c|--command)$",
	[USER_OPTION] = "^(-[uU]|--(proxy-)?user)(=|$)",
};

/* A letter says nothing by itself, so these are the programs that take a password after one. */
static const struct short_option {
	const char *program; /* The start of its name. */
	const char *option;
	bool takes_next_word; /* The password may also be a word of its own. */
} short_options[] = {
	{ .program = "mysql", .option = "-p" },
	{ .program = "mariadb", .option = "-p" },
	{ .program = "mongo", .option = "-p", .takes_next_word = true },
	{ .program = "sshpass", .option = "-p", .takes_next_word = true },
	{ .program = "redis-", .option = "-a", .takes_next_word = true },
	{ .program = "valkey-", .option = "-a", .takes_next_word = true },
	{ .program = "ldap", .option = "-w", .takes_next_word = true },
};

/* What the earlier words of a command say about the next one. */
struct context {
	const char *previous;		   /* The word before, unquoted, or "". */
	bool follows_scheme;		   /* That word was the "Bearer" of a secret. */
	const struct short_option *option; /* It belongs to a program that was named, or is NULL. */
};

/* Returns the length of the first match of @pattern in @text, or 0 if there is none. */
static size_t match(enum pattern pattern, const char *text)
{
	static GRegex *compiled[PATTERNS];
	g_autoptr(GMatchInfo) found = NULL;
	int start = 0, end = 0;

	if (g_once_init_enter(&compiled[pattern]))
		g_once_init_leave(&compiled[pattern],
				  g_regex_new(pattern_texts[pattern], G_REGEX_RAW, 0, NULL));
	if (g_regex_match(compiled[pattern], text, 0, &found))
		g_match_info_fetch_pos(found, 0, &start, &end);
	return (size_t)(end - start);
}

/* Turns "--db.apiKey" into "db_api_key". */
static char *normalise(const char *name, size_t length)
{
	GString *parts = g_string_new(NULL);

	for (size_t i = op_sub_saturating(length, LONGEST_NAME); i < length; i++) {
		bool is_hump = i && g_ascii_isupper(name[i]) && g_ascii_islower(name[i - 1]);

		if (parts->len && (is_hump || !g_ascii_isalnum(name[i])))
			g_string_append_c(parts, '_');
		if (g_ascii_isalnum(name[i]))
			g_string_append_c(parts, g_ascii_tolower(name[i]));
	}
	return g_string_free(parts, FALSE);
}

/* Whether the @length bytes at @name announce a secret. Only the start of @value matters. */
static bool is_secret(const char *name, size_t length, const char *value)
{
	g_autofree char *parts = normalise(name, length), *start = g_strndup(value, LONGEST_NAME);

	if (!*value || match(NAME_ABOUT_SECRET, parts))
		return false;
	if (match(SECRET_NAME, parts))
		return true;
	if (match(HARMLESS_VALUE, start))
		return false;
	/* Most keys are for sorting or looking up. Those in variables and long ones are not. */
	if (g_str_equal(parts, "key") || g_str_has_suffix(parts, "_key"))
		return (length > 4 && !strncmp(name + length - 4, "_KEY", 4)) ||
		       strspn(start, ALNUM "+/=_-") >= SHORTEST_TOKEN;
	return match(DOUBTFUL_NAME, parts);
}

/* Masks the bytes of @word from @start to @end, and returns where the mask ends. */
static size_t mask(GString *word, size_t start, size_t end)
{
	if (start >= end)
		return end;
	g_string_erase(word, (gssize)start, (gssize)(end - start));
	g_string_insert(word, (gssize)start, OP_MASK);
	return start + strlen(OP_MASK);
}

/* Returns where the value at @value ends, given the character @before its name. */
static const char *value_end(const char *value, char before)
{
	const char *end = value;

	if (*value == '"' || *value == '\'') {
		for (end++; *end && *end != *value; end++)
			end += *end == '\\' && end[1];
		return end;
	}
	if (before == '?' || before == '&')
		return strchrnul(value, '&');
	return strchrnul(value, before == ';' ? ';' : '\0');
}

/* Masks NAME=VALUE and NAME:VALUE for each secret name before the first space in @word. */
static void mask_pairs(GString *word)
{
	g_autofree char *text = g_strdup(word->str);
	const char *copied = text;

	g_string_truncate(word, 0);
	for (const char *at = text; *at && !strchr(SPACES, *at);) {
		const char *name = at, *sign = name + strspn(name, NAME_CHARACTERS);
		size_t length = (size_t)(sign - name);
		char before = *(name > text ? name - 1 : "");

		at += MAX(length, 1);
		sign += *sign == '"' || *sign == '\'';
		/* A colon also follows files, hosts and C++ scopes. */
		if (!length || (*sign != '=' && (*sign != ':' || sign[1] == ':' || before == '/' ||
						 memchr(name, '.', length))))
			continue;

		const char *value = sign + 1 + (*sign == ':' ? strspn(sign + 1, " ") : 0);

		if (!is_secret(name, length, value))
			continue;

		g_autofree char *start = g_strndup(value, LONGEST_NAME);

		value += *sign == ':' ? match(SCHEME, start) : 0;
		at = value_end(value, before);
		value += *value == '"' || *value == '\'';
		g_string_append_len(word, copied, value - copied);
		g_string_append(word, at > value ? OP_MASK : "");
		copied = at;
	}
	g_string_append(word, copied);
}

/* Returns the "@" that ends the user's part of the URL from @user to @end, or NULL. */
static const char *find_host(const char *user, const char *end)
{
	const char *colon = user + strcspn(user, ":/"), *path = colon + strcspn(colon, "/");
	const char *sign = memrchr(user, '@', (size_t)(MIN(path, end) - user));

	/* What is no port after a colon is a password, even with a slash in it. */
	if (!sign && colon < end && *colon == ':' && *user != '[' &&
	    colon + 1 + strspn(colon + 1, G_CSET_DIGITS) < path)
		return memchr(colon, '@', (size_t)(end - colon));
	return sign;
}

static void mask_urls(GString *word)
{
	g_auto(GStrv) pieces = g_strsplit(word->str, "://", -1);

	g_string_truncate(word, 0);
	for (char **piece = pieces; *piece; piece++) {
		const char *user = *piece, *end = user + strcspn(user, SPACES);
		/* Go's database addresses have no scheme: app:x@tcp(db)/shop. */
		const char *sign = piece == pieces ? g_strstr_len(user, end - user, "@tcp(")
						   : find_host(user, end);
		const char *colon = sign ? memchr(user, ':', (size_t)(sign - user)) : NULL;
		size_t start = g_string_append(word, piece == pieces ? "" : "://")->len;
		size_t length = sign ? (size_t)((colon ? colon : sign) - user) : 0;

		g_string_append(word, user);
		if (colon)
			mask(word, start + length + 1, start + (size_t)(sign - user));
		/* Services take a token in place of the user's name. */
		if (piece != pieces && length >= SHORTEST_TOKEN)
			mask(word, start, start + length);
	}
}

/* Masks the password in curl's "-u name:password", but not the group in "-u 1000:1000". */
static void mask_login(GString *word)
{
	const char *colon = strchr(word->str, ':');

	if (colon && colon[1] != '/' && colon[1 + strspn(colon + 1, G_CSET_DIGITS)])
		mask(word, (size_t)(colon + 1 - word->str), word->len);
}

/* Whether all of @word is a secret that the word before it announces. */
static bool is_announced(const struct context *context, const char *word)
{
	const char *previous = context->previous;
	size_t length = strlen(previous);

	if (g_str_has_prefix(word, "--") || (*word == '-' && strlen(word) <= 2))
		return false;
	if (context->follows_scheme || g_str_equal(previous, "Bearer"))
		return true;
	if (context->option && g_str_equal(previous, context->option->option))
		return context->option->takes_next_word;
	if (length && previous[length - 1] == ':')
		return is_secret(previous, length - 1, word);
	return *previous == '-' && !previous[strspn(previous, NAME_CHARACTERS)] &&
	       is_secret(previous, length, word);
}

static const struct short_option *find_short_option(const char *word)
{
	const char *slash = strrchr(word, '/');

	for (size_t i = 0; i < G_N_ELEMENTS(short_options); i++) {
		if (g_str_has_prefix(slash ? slash + 1 : word, short_options[i].program))
			return &short_options[i];
	}
	return NULL;
}

/* Appends the word at @at to @word without its quotes, and returns where it ends. */
static const char *take_word(const char *at, GString *word)
{
	for (char quote = 0; *at && (quote || !strchr(SPACES OPERATORS, *at)); at++) {
		if (*at == '\\' && at[1] && (!quote || (quote == '"' && strchr("\"\\$`", at[1]))))
			g_string_append_c(word, *++at);
		else if (*at == quote)
			quote = 0;
		else if (!quote && (*at == '\'' || *at == '"'))
			quote = *at;
		else
			g_string_append_c(word, *at);
	}
	return at;
}

static char *mask_text(const char *text, unsigned depth);

/* Returns the unquoted @text of a word with its secrets masked, and updates @context. */
static char *mask_word(struct context *context, const char *text, unsigned depth)
{
	bool is_value = is_announced(context, text);
	GString *word = g_string_new(text);

	context->follows_scheme = is_value && *text && match(SCHEME, text) == word->len;
	if (is_value || depth > DEEPEST_QUOTING) {
		mask(word, match(SCHEME, text), word->len);
		return g_string_free(word, FALSE);
	}
	if (context->option && g_str_has_prefix(text, context->option->option))
		mask(word, strlen(context->option->option), word->len);
	if (match(USER_OPTION, text) ||
	    (match(USER_OPTION, context->previous) && !strchr(context->previous, '=')))
		mask_login(word);
	/* In a script, "TOKEN=x ./run" is two words. Anywhere else the space may be the token's. */
	if (!match(SCRIPT_OPTION, context->previous) || !strpbrk(text, SPACES)) {
		mask_urls(word);
		mask_pairs(word);
	}
	if (!strpbrk(word->str, SPACES))
		return g_string_free(word, FALSE);

	g_autofree char *inner = g_string_free(word, FALSE);

	return mask_text(inner, depth + 1);
}

static char *mask_text(const char *text, unsigned depth)
{
	GString *out = g_string_new(NULL);
	g_autofree char *previous = NULL;
	struct context context = { .previous = "" };

	for (const char *start = text; *text && text - start < LONGEST_COMMAND;) {
		if (strchr(SPACES OPERATORS, *text)) {
			if (strchr(";&|\n", *text))
				context = (struct context){ .previous = "" };
			g_string_append_c(out, *text++);
			continue;
		}

		GString *word = g_string_new(NULL);
		const char *end = take_word(text, word);
		g_autofree char *masked = mask_word(&context, word->str, depth);
		g_autofree char *quoted = g_shell_quote(masked);

		if (g_str_equal(masked, word->str))
			g_string_append_len(out, text, end - text);
		else
			g_string_append(out, masked[strspn(masked, ALNUM "+,-./:=@_%*")] ? quoted
											 : masked);
		text = end;
		g_free(previous);
		context.previous = previous = g_string_free(word, FALSE);
		if (!context.option)
			context.option = find_short_option(previous);
	}
	g_string_append(out, *text ? OP_MASK : "");
	return g_string_free(out, FALSE);
}

char *op_mask_secrets(const char *command)
{
	return mask_text(command, 0);
}

char *op_describe_command(const char *const *argv)
{
	g_autofree char *command = op_quote_command(argv);

	return op_mask_secrets(command);
}

char *op_mask_title(const char *title)
{
	g_auto(GStrv) words = g_strsplit_set(title, SPACES, -1);
	g_autofree char *quoted = op_quote_command((const char *const *)words);
	g_autofree char *masked = op_mask_secrets(quoted);
	const char *first = g_str_equal(masked, quoted) ? NULL : strstr(masked, OP_MASK);

	return first ? g_strndup(masked, (size_t)(first - masked) + strlen(OP_MASK))
		     : op_mask_secrets(title);
}
