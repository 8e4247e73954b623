/* SPDX-License-Identifier: BSD-3-Clause */
/* Running getaddrinfo() as a job. */
#include "base/lookup.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/text.h"

struct lookup {
    struct job job;
    lookup_done *done;
    void *user;
    struct address address;
    struct endpoints endpoints;
    int status;
    char failure[WEFT_TEXT_SIZE];
};

static void run_lookup(struct job *job)
{
    struct lookup *lookup = CONTAINER_OF(job, struct lookup, job);
    lookup->status = address_resolve_to_dial(&lookup->address, &lookup->endpoints);
    text_copy(lookup->failure, sizeof lookup->failure, weft_last_error());
}

static void discard_lookup(struct job *job)
{
    free(CONTAINER_OF(job, struct lookup, job));
}

static void finish_lookup(struct job *job, int status)
{
    struct lookup *lookup = CONTAINER_OF(job, struct lookup, job);
    if (status == 0 && lookup->status < 0)
        status = FAIL(lookup->status, "%s", lookup->failure);
    if (lookup->done)
        lookup->done(lookup->user, status, &lookup->endpoints);
    discard_lookup(job);
}

int lookup_start(struct jobs *jobs, const struct address *address, lookup_done *done, void *user,
                 struct lookup **lookup)
{
    struct lookup *made = malloc(sizeof *made);
    if (!made)
        return fail_with(WEFT_E_NO_MEMORY);
    *made = (struct lookup){
        .job = { .run = run_lookup, .finish = finish_lookup, .discard = discard_lookup },
        .done = done,
        .user = user,
        .address = *address
    };
    int status = job_start(jobs, &made->job);
    if (status < 0)
        free(made);
    else
        *lookup = made;
    return status;
}

void lookup_abandon(struct lookup *lookup)
{
    if (!lookup)
        return;
    lookup->done = NULL;
    job_cancel(&lookup->job);
}
