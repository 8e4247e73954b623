/* SPDX-License-Identifier: BSD-3-Clause */
/* Intrusive containers: a circular doubly linked list, and a singly linked queue. */
#pragma once

#include "base/compiler.h"

/* A head or a member. A member that is in no list points to itself. */
struct list {
    struct list *next, *prev;
};

/* The body may remove `at`, but no other member. */
#define LIST_FOR_EACH(at, head)                                                                    \
    for (struct list * (at) = (head)->next, *at##_next = (at)->next; (at) != (head);               \
         (at) = at##_next, at##_next = (at)->next)

static inline void list_init(struct list *list)
{
    list->next = list->prev = list;
}

static inline bool list_empty(const struct list *list)
{
    return list->next == list;
}

static inline bool list_linked(const struct list *member)
{
    return !list_empty(member);
}

static inline void list_append(struct list *head, struct list *member)
{
    member->next = head;
    member->prev = head->prev;
    head->prev->next = member;
    head->prev = member;
}

/* Harmless on a member that is in no list. */
static inline void list_remove(struct list *member)
{
    member->prev->next = member->next;
    member->next->prev = member->prev;
    list_init(member);
}

/* Removes and returns the first member; null if there is none. */
static inline struct list *list_pop(struct list *head)
{
    struct list *first = head->next;
    if (first == head)
        return NULL;
    head->next = first->next;
    first->next->prev = head;
    list_init(first);
    return first;
}

/* Makes `to` a head with all the members of `from`, which is then empty. */
static inline void list_move_all(struct list *to, struct list *from)
{
    list_append(from, to);
    list_remove(from);
}

struct fifo_node {
    struct fifo_node *next;
};

/* Empty when zeroed. `tail` means nothing while `head` is null. */
struct fifo {
    struct fifo_node *head, *tail;
};

static inline void fifo_push(struct fifo *fifo, struct fifo_node *node)
{
    node->next = NULL;
    if (fifo->head)
        fifo->tail->next = node;
    else
        fifo->head = node;
    fifo->tail = node;
}

static inline void fifo_push_front(struct fifo *fifo, struct fifo_node *node)
{
    if (!fifo->head)
        fifo->tail = node;
    node->next = fifo->head;
    fifo->head = node;
}

/* `before` is the predecessor of `node`, or null if `node` is the head. */
static inline void fifo_remove(struct fifo *fifo, struct fifo_node *before, struct fifo_node *node)
{
    *(before ? &before->next : &fifo->head) = node->next;
    if (fifo->tail == node)
        fifo->tail = before;
}

static inline struct fifo_node *fifo_pop(struct fifo *fifo)
{
    struct fifo_node *node = fifo->head;
    if (node)
        fifo->head = node->next;
    return node;
}
