/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * DAT 1.2: the structs that differ from DAT 2.0's, and their conversions. Include <dat/udat.h>,
 * which gives the structs their DAT names. In this file those names still mean the 2.0 structs.
 */
#ifndef WEFT_DAT_DAT_H
#define WEFT_DAT_DAT_H

#include <dat2/udat.h>

/* ---- Triplets. Programs send them to their peers, so they have the exact layout of 1.2 ---- */

struct weft_dat1_lmr_triplet {
    DAT_LMR_CONTEXT lmr_context;
    DAT_UINT32 pad;
    DAT_VADDR virtual_address;
    DAT_VLEN segment_length;
};

struct weft_dat1_rmr_triplet {
    DAT_RMR_CONTEXT rmr_context;
    DAT_UINT32 pad;
    DAT_VADDR target_address;
    DAT_VLEN segment_length;
};

/* The longest segment that DAT 2.0 can express. */
#define WEFT_DAT1_MAX_LENGTH 0xFFFFFFFFu

static __inline__ DAT_SEG_LENGTH weft_dat1_clamp(DAT_VLEN length)
{
    return length < WEFT_DAT1_MAX_LENGTH ? (DAT_SEG_LENGTH)length : WEFT_DAT1_MAX_LENGTH;
}

static __inline__ DAT_LMR_TRIPLET weft_dat1_convert_local(const struct weft_dat1_lmr_triplet *from)
{
    DAT_LMR_TRIPLET to;

    to.virtual_address = from->virtual_address;
    to.segment_length = weft_dat1_clamp(from->segment_length);
    to.lmr_context = from->lmr_context;
    return to;
}

/*
 * Returns `to`, or null if `from` is null. A remote length only bounds the transfer, so clamping
 * loses nothing.
 */
static __inline__ const DAT_RMR_TRIPLET *
weft_dat1_convert_remote(DAT_RMR_TRIPLET *to, const struct weft_dat1_rmr_triplet *from)
{
    if (!from)
        return NULL;
    to->virtual_address = from->target_address;
    to->segment_length = weft_dat1_clamp(from->segment_length);
    to->rmr_context = from->rmr_context;
    return to;
}

/* Converts the local segments of a post. `to` has room for WEFT_DAT_MAX_SEGMENTS. */
static __inline__ DAT_RETURN weft_dat1_convert_segments(DAT_LMR_TRIPLET *to, DAT_COUNT count,
                                                        const struct weft_dat1_lmr_triplet *from)
{
    DAT_COUNT i;

    if (count > WEFT_DAT_MAX_SEGMENTS)
        return DAT_CLASS_ERROR | DAT_INVALID_PARAMETER | DAT_INVALID_ARG2;
    if (count > 0 && !from)
        return DAT_CLASS_ERROR | DAT_INVALID_PARAMETER | DAT_INVALID_ARG3;
    for (i = 0; i < count; i++) {
        if (from[i].segment_length > WEFT_DAT1_MAX_LENGTH)
            return DAT_CLASS_ERROR | DAT_LENGTH_ERROR;
        to[i] = weft_dat1_convert_local(&from[i]);
    }
    return DAT_SUCCESS;
}

/* ---- Events. Programs print the length of a completion as 64 bits ---- */

struct weft_dat1_dto_completion_event_data {
    DAT_EP_HANDLE ep_handle;
    DAT_DTO_COOKIE user_cookie;
    DAT_DTO_COMPLETION_STATUS status;
    DAT_VLEN transfered_length;
};

union weft_dat1_event_data {
    struct weft_dat1_dto_completion_event_data dto_completion_event_data;
    DAT_RMR_BIND_COMPLETION_EVENT_DATA rmr_completion_event_data;
    DAT_CR_ARRIVAL_EVENT_DATA cr_arrival_event_data;
    DAT_CONNECTION_EVENT_DATA connect_event_data;
    DAT_ASYNCH_ERROR_EVENT_DATA asynch_error_event_data;
    DAT_SOFTWARE_EVENT_DATA software_event_data;
};

struct weft_dat1_event {
    DAT_EVENT_NUMBER event_number;
    DAT_EVD_HANDLE evd_handle;
    union weft_dat1_event_data event_data;
};

static __inline__ void weft_dat1_convert_event(struct weft_dat1_event *to, const DAT_EVENT *from)
{
    to->event_number = from->event_number;
    to->evd_handle = from->evd_handle;
    /* The two unions have the same size, and differ in no field but the length. */
    __builtin_memcpy(&to->event_data, &from->event_data, sizeof(to->event_data));
    if (from->event_number == DAT_DTO_COMPLETION_EVENT)
        to->event_data.dto_completion_event_data.transfered_length =
            from->event_data.dto_completion_event_data.transfered_length;
}

/* ---- Results of queries ---- */

struct weft_dat1_rmr_param {
    DAT_IA_HANDLE ia_handle;
    DAT_PZ_HANDLE pz_handle;
    struct weft_dat1_lmr_triplet lmr_triplet;
    DAT_MEM_PRIV_FLAGS mem_priv;
    DAT_RMR_CONTEXT rmr_context;
};

struct weft_dat1_cno_param {
    DAT_IA_HANDLE ia_handle;
    DAT_OS_WAIT_PROXY_AGENT agent;
};

#define DAT_CNO_FIELD_AGENT DAT_CNO_FIELD_PROXY

#endif
