/* A page is the list that the live screen shows. page.c has the model. */
#pragma once

#include "libpp/live/live.h"
#include "pp/top/cursor.h"

enum top_line_kind {
	TOP_LINE_ITEM,
	TOP_LINE_HEADING, /* It is shown whatever the filter is. */
	TOP_LINE_REMARK,  /* It is dim, and has no cost. */
};

/* What identifies a line from one refresh to the next. Each sort of page uses what it needs. */
struct top_line_key {
	uint64_t group;		/* What the line belongs to, such as a file or a program. */
	uint64_t item;		/* Which of its group it is, such as a line number or a pid. */
	uint64_t process_start; /* Tells apart the processes that have had one pid. */
};

/* Its pointers hold until the profile is next updated. */
struct top_line {
	enum top_line_kind kind;
	struct top_line_key key;
	const char *text;
	const char *aside; /* The text of the last column, or NULL. */
	const char *place; /* A path or source line to show while the line is chosen, or NULL. */
	struct pp_cost cost;
	const struct pp_function *function; /* The function that it stands for, or NULL. */
	const struct op_context *context;   /* The task or label that it stands for, or NULL. */
};

/* Which samples a page counts: those of an image, process, thread, service or host. Zeros are all.
 */
struct top_scope {
	char *title; /* How the page's title calls it. */
	char *image; /* The path of the image, or NULL. */
	bool has_process, has_thread, has_service, has_host;
	uint64_t pid, process_start, tid;
	char *name; /* The name of the thread, service or host, or else of the application. */
};

/* The function that a page is about, in terms that outlast a reset of the session. */
struct top_subject {
	char *name; /* As it is shown. NULL for a ranking. */
	char *linker_name;
	char *image;
	uint64_t address;
};

enum top_layout {
	TOP_LAYOUT_RANKING, /* The lines are sorted by cost, and their costs add up. */
	TOP_LAYOUT_CALLS,   /* The lines stand around the subject's own. */
	TOP_LAYOUT_CODE,    /* The lines are in the order of the code. */
};

struct top_page;

/* A sort of page. */
struct top_page_ops {
	const char *name;
	const char *key_hints;	 /* The last line of the screen. */
	const char *text_title;	 /* The title of the main column. */
	const char *aside_title; /* The title of the last column, or NULL if there is none. */
	enum top_layout layout;
	enum pp_grain grain; /* The coarsest rows that it can be filled from. */

	/* Adds the lines for the rows of @calls. It may turn @calls to a selection of them. */
	void (*fill)(struct top_page *page, struct pp_calls *calls);
	/* Returns the page that Enter opens on the chosen @line. NULL if Enter does nothing. */
	struct top_page *(*open_line)(struct top_page *page, const struct top_line *line,
				      bool has_stacks);
	/* The sort of page that the key "a" opens for the chosen function, or NULL. */
	const struct top_page_ops *code_page;
};

struct top_page {
	const struct top_page_ops *ops;
	struct top_page *parent; /* The page that it was opened from, or NULL. */
	struct top_scope scope;
	struct top_subject subject;
	GHashTable *sources; /* The source files that it has read. */

	/* Each refresh makes these anew. */
	GArray *lines;		/* struct top_line */
	GStringChunk *strings;	/* The text that was made for them. */
	const char *text_title; /* That of @ops, unless filling has chosen another. */
	const char *remark;	/* A warning about the page, or NULL. */

	/* These are the user's. */
	char *filter; /* The text that lines must have, or NULL. */
	struct top_cursor cursor;
	int shift;	  /* How many characters are scrolled out to the left. */
	bool is_anchored; /* The cursor stays on the line with the key @anchor. */
	struct top_line_key anchor;
	char *wanted_place; /* The source line at whose hottest instruction it opens, or NULL. */
};

/* Returns an empty page. @parent may be NULL. */
struct top_page *top_page_new(const struct top_page_ops *ops, struct top_page *parent);

/* Frees @page, and returns its parent. */
struct top_page *top_page_close(struct top_page *page);

/* The coarsest rows that @page can be filled from, given its scope. */
enum pp_grain top_page_grain(const struct top_page *page);

/* Fills @page from the rows of @calls, and may turn @calls to a selection of them. */
void top_page_fill(struct top_page *page, struct pp_calls *calls);
void top_page_empty(struct top_page *page);

/* Returns the page that the chosen line leads to, or NULL. A page of calls needs @has_stacks. */
struct top_page *top_page_open_line(struct top_page *page, bool has_stacks);

/* Returns a page with @ops for the function of the chosen line, or else of @page, or else NULL. */
struct top_page *top_page_open_function(struct top_page *page, const struct top_page_ops *ops);

/* Takes @key if it moves the cursor. */
bool top_page_move(struct top_page *page, int key);

/* Moves to the costliest line, or with @is_next to the one that follows the chosen one in cost. */
void top_page_seek_hot(struct top_page *page, bool is_next);

/* The line in @row, or NULL if that is past the end. */
static inline const struct top_line *top_page_line(const struct top_page *page, int row)
{
	return row < (int)page->lines->len ? &g_array_index(page->lines, struct top_line, row)
					   : NULL;
}

/* Appends @line, unless the page's filter hides it. */
void top_page_add(struct top_page *page, struct top_line line);

/* Returns formatted text that lasts until @page is next emptied. */
G_GNUC_PRINTF(2, 3) const char *top_page_text(struct top_page *page, const char *format, ...);

/* Returns the function of @calls that @page is about, or NULL if none of its samples is left. */
const struct pp_function *top_page_find_subject(const struct top_page *page,
						const struct pp_calls *calls);

/* The last component of @path, within @path. */
const char *top_last_part(const char *path);
const char *top_image_name(const struct pp_image *image);
