/*
 * A compiler's command line has hundreds of characters, and differs from the next one in a few. So
 * each word is counted among the rows of the same program, and the rarest words are kept, in their
 * order:
 *
 *     /usr/lib/gcc/cc1 -quiet -I include src/lexer.c -O2 -o /tmp/ccD41x.s
 *     cc1 ... src/lexer.c ...
 *
 * Of words that are equally rare, operands come first, then names with an extension, and then the
 * values of options, options and temporary files. Words are split at every space, so those inside
 * "sh -c '...'" count too.
 */

#include "libpp/output/text/commands.h"

#include <stdlib.h>

#include "libop/pairs.h"
#include "libop/text.h"

#define GAP "..."
#define GAP_WIDTH (sizeof(GAP) - 1)
#define MOST_TRIED 64

struct tally {
	uint32_t rows;	   /* How many rows have the word. */
	uint32_t last_row; /* The latest of them. */
};

struct pp_commands {
	struct op_pairs words; /* (the hash of a program's name, the hash of a word) */
	GArray *tallies;
	uint32_t rows;
};

enum role {
	OPERAND,
	/* These two follow an option, and may be that one's. */
	FILE_NAME,
	VALUE,
	OPTION,
	TEMPORARY_FILE,
};

struct word {
	const char *text;
	size_t place;
	uint32_t rows;
	enum role role;
};

struct pp_commands *pp_commands_new(void)
{
	struct pp_commands *commands = g_new0(struct pp_commands, 1);

	commands->tallies = OP_SLOTS_NEW(struct tally);
	return commands;
}

void pp_commands_free(struct pp_commands *commands)
{
	op_pairs_clear(&commands->words);
	g_array_unref(commands->tallies);
	g_free(commands);
}

/* Returns the text of @process without the folder of its program. */
static const char *without_folder(const struct op_process *process)
{
	const char *text = pp_command_text(process);
	const char *slash = *text == '\'' ? NULL : memrchr(text, '/', strcspn(text, " "));

	return slash && slash[1] && slash[1] != ' ' ? slash + 1 : text;
}

void pp_commands_add(struct pp_commands *commands, const struct op_process *process)
{
	if (!pp_command_text(process))
		return;

	g_autofree char *text = g_strdup(without_folder(process));
	char *rest = text;

	commands->rows++;
	for (char *word; (word = strsep(&rest, " "));) {
		struct tally *tally = &OP_SLOT(
			commands->tallies, struct tally,
			op_pairs_intern(&commands->words, g_str_hash(text), g_str_hash(word)));

		tally->rows += tally->last_row != commands->rows;
		tally->last_row = commands->rows;
	}
}

static size_t width_of(const char *text)
{
	g_autofree char *escaped = op_is_plain_ascii(text) ? NULL : op_escape(text, NULL);

	return escaped ? (size_t)g_utf8_strlen(escaped, -1) : strlen(text);
}

/* Returns the longest end of @text that has at most @width characters. */
static const char *tail_of(const char *text, size_t width)
{
	text += op_sub_saturating(strlen(text), 4 * width);
	while (*text && ((*text & 0xc0) == 0x80 || width_of(text) > width))
		text++;
	return text;
}

static enum role role_of(const char *word, const char *previous)
{
	if (g_str_has_prefix(word, "/tmp/"))
		return TEMPORARY_FILE;
	if (*word == '-')
		return OPTION;
	if (*previous != '-')
		return OPERAND;

	const char *dot = strrchr(word, '.');

	return dot && dot > word && g_ascii_isalpha(dot[1]) && !strchr(dot, '/') ? FILE_NAME
										 : VALUE;
}

/* Splits @text in place. The program is the first word. */
static GArray *split(const struct pp_commands *commands, char *text)
{
	GArray *words = OP_SLOTS_NEW(struct word);
	const char *previous = "";

	for (char *rest = text, *each; (each = strsep(&rest, " ")); previous = each) {
		uint32_t id = op_pairs_find(&commands->words, g_str_hash(text), g_str_hash(each));
		struct word word = {
			.text = each,
			.place = words->len,
			.rows = g_array_index(commands->tallies, struct tally, id).rows,
			.role = role_of(each, previous),
		};

		if (*each || !words->len)
			g_array_append_val(words, word);
	}
	return words;
}

static int compare_worth(const void *left, const void *right)
{
	const struct word *a = left, *b = right;
	int order = OP_COMPARE(a->rows, b->rows);

	order = order ? order : OP_COMPARE(a->role, b->role);
	return order ? order : OP_COMPARE(a->place, b->place);
}

/* Joins the @kept words, where NULL stands for one that is left out. */
static char *join(const char *const *kept, size_t count)
{
	GString *line = g_string_new(kept[0]);

	for (size_t i = 1; i < count; i++) {
		if (kept[i] || kept[i - 1])
			g_string_append(g_string_append_c(line, ' '), kept[i] ? kept[i] : GAP);
	}
	return g_string_free(line, FALSE);
}

/* Returns by how much a line grows if @word joins the @count @kept ones. It may shrink instead. */
static ssize_t growth(const char *const *kept, size_t count, const struct word *word)
{
	int gaps = !kept[word->place - 1] + (word->place + 1 < count && !kept[word->place + 1]) - 1;

	return (ssize_t)width_of(word->text) + 1 + gaps * (ssize_t)(GAP_WIDTH + 1);
}

static bool is_among(const struct word *words, size_t count, const char *text)
{
	for (size_t i = 0; i < count; i++) {
		if (g_str_equal(words[i].text, text))
			return true;
	}
	return false;
}

char *pp_commands_shorten(const struct pp_commands *commands, const struct op_process *process,
			  size_t width)
{
	g_autofree char *text = g_strdup(without_folder(process));

	if (strlen(text) <= 4 * width && width_of(text) <= width)
		return g_steal_pointer(&text);

	g_autoptr(GArray) list = split(commands, text);
	struct word *program = &g_array_index(list, struct word, 0), *words = program + 1;
	size_t count = list->len, longest = count > 1 ? width / 2 : width;
	g_autofree const char **kept = g_new0(const char *, count);
	g_autofree char *name =
		width_of(text) <= longest
			? g_strdup(text)
			: g_strconcat(GAP, tail_of(text, longest - GAP_WIDTH), NULL);
	g_autofree char *cut = NULL;
	ssize_t room = (ssize_t)(width - width_of(name) - (GAP_WIDTH + 1));

	kept[0] = name;
	qsort(words, count - 1, sizeof(*words), compare_worth);
	for (size_t i = 0, tried = MIN(count - 1, MOST_TRIED); i < tried; i++) {
		struct word word = words[i];
		ssize_t excess = growth(kept, count, &word) - room;
		/* A title is written for people, so any word of it says something. */
		bool is_noise = word.role == TEMPORARY_FILE ||
				(word.rows == program->rows && words->rows < program->rows);

		if (i &&
		    ((is_noise && !process->title) || excess > 0 || is_among(words, i, word.text)))
			continue;
		/* The mark before the best word shows that the line is short, so the last can go.
		 */
		if (excess > 0 && word.place > 1 && word.place + 1 < count) {
			count = word.place + 1;
			excess -= (ssize_t)GAP_WIDTH + 1;
			tried = 1;
		}
		if (excess > 0) {
			word.text = cut = g_strconcat(
				GAP,
				tail_of(word.text, op_sub_saturating(width_of(word.text),
								     (size_t)excess + GAP_WIDTH)),
				NULL);
		}
		room -= growth(kept, count, &word);
		kept[word.place] = word.text;
	}
	return join(kept, count);
}
