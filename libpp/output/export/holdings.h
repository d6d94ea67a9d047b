/* What an archive has of some sample files already. holdings.c has the model. */
#pragma once

#include "libop/store/reader.h"

/* Amounts by time, run and counter. All zeros is an empty table. */
struct pp_counts {
	struct op_pairs cells; /* (time, run * OP_COUNTERS + counter) */
	GArray *amounts;       /* A uint64_t for each cell, by its id. */
};

struct pp_count {
	uint64_t time, run;
	enum op_counter counter;
	uint64_t amount;
};

void pp_counts_clear(struct pp_counts *counts);
void pp_counts_add(struct pp_counts *counts, struct pp_count count);

/* Returns the cell @id, which counts from 1. */
struct pp_count pp_counts_at(const struct pp_counts *counts, uint32_t id);

/* A measure of rows, with the counters of its stored and its filtered part. */
struct pp_counted_column {
	const char *name;
	enum op_counter stored, filtered;
};

#define PP_COUNTED_COLUMNS 2
extern const struct pp_counted_column pp_counted_columns[PP_COUNTED_COLUMNS];

/*
 * These two add a counter or a row of a file to its @account, in a form that no filter changes.
 * There, a column's stored counter is the sum of both its counters, and its filtered counter is
 * that counter plus the rows.
 */
void pp_account_for_count(struct pp_counts *account, struct pp_count count);
void pp_account_for_row(struct pp_counts *account, const struct op_header *header,
			const struct op_row *row, uint64_t run);

struct pp_holdings {
	struct op_tables *tables; /* The definitions of the held rows, and all held names. */
	struct op_processes *processes;
	unsigned files;	    /* How many files are held. */
	bool is_coarse;	    /* Some file on either side is rolled up. */
	bool is_damaged;    /* Some held file has lost blocks. */
	uint64_t unmatched; /* The held samples that no row of a source has stood for yet. */
	uint64_t cut_files; /* The sum of that counter in the held files. */

	/* The rest is the holdings' own. */
	GArray *grains; /* A struct op_header, without text, for each way to be rolled up. */
	uint64_t origin, length; /* The grid of the longest buckets. */
	uint32_t held_images;	 /* The images of @tables below this id are in held files. */
	struct op_pairs hashed;	 /* (image, 0) for those whose hashes are held. */
	struct op_pairs rows;	 /* (bucket, context << 32 | stack) */
	GArray *values;		 /* By row, its columns and then its unmatched samples. */
	struct pp_counts counts;
	struct pp_counts wall_time; /* The sum for each run, at the time 0. */
	GHashTable *marks;	    /* How often each mark or stretch is held, by its text. */

	/* The file that is being read, and the id in @tables for each of its own. */
	const struct op_header *header;
	GArray *images, *stacks, *contexts;
	struct op_pairs newly_named; /* (image, 0) for its images with an alias that is not held. */
	uint32_t aliases_seen;
};

struct pp_holdings *pp_holdings_new(void);
void pp_holdings_free(struct pp_holdings *holdings);
OP_DEFINE_AUTO(pp_holdings, pp_holdings_free)

/* Announces a held or a source file. All are announced first, and have the same columns. */
void pp_holdings_expect(struct pp_holdings *holdings, const struct op_header *header);

/* Reads a file of the archive. */
void pp_holdings_add(struct pp_holdings *holdings, struct op_reader *reader);

/* Begins a source file. The calls below give its definitions as @tables. */
void pp_holdings_begin(struct pp_holdings *holdings, const struct op_header *header);

/*
 * Puts in @rest the part of @row that is not held, and returns whether there is one. Only the
 * @columns that have a bit are wanted, and what is held of others stays available to other rows.
 */
bool pp_holdings_subtract_row(struct pp_holdings *holdings, const struct op_tables *tables,
			      const struct op_row *row, uint32_t columns, uint64_t *rest);

/* Returns, for each cell of the file's whole @account by its id, the amount that is not held. */
uint64_t *pp_holdings_subtract_account(struct pp_holdings *holdings,
				       const struct pp_counts *account);

/* Returns whether @mark is not held. */
bool pp_holdings_subtract_mark(struct pp_holdings *holdings, const struct op_mark *mark);

/* Returns whether @stretch is not held. */
bool pp_holdings_subtract_stretch(struct pp_holdings *holdings, const struct op_tables *tables,
				  const struct op_stretch *stretch);

/* Whether @tables know more of the image @id than is held, and held rows may need that. */
bool pp_holdings_lack_names(struct pp_holdings *holdings, const struct op_tables *tables,
			    uint32_t id);
