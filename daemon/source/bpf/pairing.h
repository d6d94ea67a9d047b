/* Finds the message that the BPF program sent in the interrupt that took a sample. */
#pragma once

#include "daemon/record.h"
#include "daemon/source/bpf/shared.h"

struct opd_pairing;

struct opd_pairing *opd_pairing_new(void);
void opd_pairing_free(struct opd_pairing *pairing);
OP_DEFINE_AUTO(opd_pairing, opd_pairing_free)

/* Copies @message, which has @size bytes with its capture. */
void opd_pairing_add(struct opd_pairing *pairing, const struct opd_bpf_message *message,
		     size_t size);

/*
 * Points the sample of @record at its capture, which lasts until opd_pairing_expire(). Returns
 * false if it has none.
 */
bool opd_pairing_take(struct opd_pairing *pairing, struct opd_record *record);

/* Drops the messages from before @time. */
void opd_pairing_expire(struct opd_pairing *pairing, uint64_t time);

/*
 * Replaces each sample in @records that gets a capture by a copy that holds it, and drops the
 * messages whose samples cannot come any more. Those from before @horizon have been drained.
 */
void opd_pairing_give(struct opd_pairing *pairing, GPtrArray *records, uint64_t horizon);
