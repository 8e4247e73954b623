/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The API of EXTOLL's librma2, implemented on Weft. docs/extoll.md lists the differences.
 *
 * A program opens a port, registers memory, and connects to other ports by node id and VPID. It
 * names registered memory by network logical addresses (NLAs). It posts commands, which need no
 * call at their target, and each command can ask for notifications on either side.
 *
 * Any call that returns RMA2_ERROR gives RMA2_ERR_INV_PORT for a null port or one inherited through
 * fork(), and RMA2_ERR_WRONG_ARG for another null pointer. Threads may share a port, but only one
 * at a time may take its notifications, and none may use the port during rma2_close().
 */
#ifndef LIBRMA2_H
#define LIBRMA2_H

/* Programs rely on the original header to include all of these. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Errors ---- */

/* rma2_serror() explains each code. Some errors are positive, so compare with RMA2_SUCCESS. */
typedef enum {
    RMA2_SUCCESS = 0,
    RMA2_ERR_ERROR = -1,
    RMA2_ERR_INV_HANDLE = -2,
    RMA2_ERR_INV_PORT = -3,
    RMA2_ERR_INV_VALUE = -4,
    RMA2_ERR_NO_ROUTE = -5,
    RMA2_ERR_PORTS_USED = -6,
    RMA2_ERR_NO_MEM = -7,
    RMA2_NO_NOTI = -9,
    RMA2_ERR_POLL_EXCEEDED = -10,
    RMA2_ERR_WRONG_ARG = -11,
    RMA2_ERR_NOT_YET = -12,
    RMA2_ERR_NO_DESC_MEM = -13,
    RMA2_ERR_NO_MATCH = -15,
    RMA2_ERR_WRONG_CMD = -16,
    RMA2_ERR_NO_DEVICE = -17,
    RMA2_ERR_NO_CONNECT = -18,
    RMA2_ERR_INVALID_VERSION = -22,
    RMA2_ERR_IOCTL = -23,
    RMA2_ERR_MMAP = -24,
    RMA2_ERR_FD = -25,
    RMA2_ERR_MAP = -26,
    RMA2_ERR_DOUBLE_MAP = 27,
    RMA2_ERR_NO_TABLE = 28,
    RMA2_ERR_NOT_FREE = 29,
    RMA2_ERR_PART = 30,
    RMA2_ERR_ATU = 31,
    RMA2_ERR_MLOCKLIMIT = 32
} RMA2_ERROR;

/* Writes the error's text, truncated to `length` bytes including the NUL. */
void rma2_serror(RMA2_ERROR error, char *text, int length);

/* Prints the error's text to standard error, after `prefix` unless that is null. */
void rma2_perror(RMA2_ERROR error, const char *prefix);

/* ---- Types ---- */

typedef uint16_t RMA2_Nodeid; /* a host */
typedef uint16_t RMA2_VPID;   /* a port on a host */
typedef uint64_t RMA2_NLA;    /* a registered byte of a port */
typedef uint8_t RMA2_Class;   /* the tag of a notification put */

typedef struct rma2_endpoint RMA2_Endpoint;
typedef struct rma2_connection RMA2_Connection;
typedef RMA2_Endpoint *RMA2_Port;
typedef RMA2_Connection *RMA2_Handle;

typedef enum {
    RMA2_CONN_PHYSICAL = 0, /* the absence of RMA2_CONN_TE */
    RMA2_CONN_TC0 = 0,      /* traffic classes, which have no effect */
    RMA2_CONN_TC1 = 1,
    RMA2_CONN_TC2 = 2,
    RMA2_CONN_TC3 = 3,
    RMA2_CONN_RRA = 4, /* register-file access */
    RMA2_CONN_IRQ = 8, /* interrupts */
    RMA2_CONN_TE = 16, /* addresses are NLAs */
    RMA2_CONN_DEFAULT = 16
} RMA2_Connection_Options;

typedef enum {
    RMA2_BT_GET = 0,
    RMA2_QW_GET = 1,
    RMA2_BT_PUT = 2,
    RMA2_QW_PUT = 3,
    RMA2_NOTIFICATION_PUT = 5,
    RMA2_IMMEDIATE_PUT = 6,
    RMA2_LOCK_REQ = 12,

    /* The commands in the completer notifications of gets and locks. */
    RMA2_GET_BT_RSP = 10,
    RMA2_GET_QW_RSP = 11,
    RMA2_LOCK_RSP = 13,

    /* Wildcards for matching. RMA2_PUTS leaves out notification puts. */
    RMA2_PUTS = 7,
    RMA2_GETS = 14,
    RMA2_ANY = 15
} RMA2_Command;

typedef enum {
    RMA2_CMD_DEFAULT = 0,
    RMA2_CMD_MC = 1,  /* multicast */
    RMA2_CMD_NTR = 2, /* notify for each fragment; a command is always one fragment */
    RMA2_CMD_ERA = 4, /* read from the card's Excellerate unit */
    RMA2_CMD_EWA = 8  /* write to the card's Excellerate unit */
} RMA2_Command_Modifier;

/*
 * The notifications that a command asks for, as a mask; also the type of one notification.
 *
 *              A put                                 A get or a lock
 *   requester  at the initiator, once delivered      at the initiator, once posted
 *   responder  none                                  at the target, once the response has left
 *   completer  at the target, once written           at the initiator, once the response is in
 */
typedef enum {
    RMA2_NO_NOTIFICATION = 0,
    RMA2_REQUESTER_NOTIFICATION = 1,
    RMA2_RESPONDER_NOTIFICATION = 2,
    RMA2_COMPLETER_NOTIFICATION = 4,
    RMA2_REQCOMPL_NOTIFICATION = 5,
    RMA2_RESPCOMPL_NOTIFICATION = 6,
    RMA2_ALL_NOTIFICATIONS = 7
} RMA2_Notification_Spec;

/* The connection options and modifiers that a notification's command had. */
typedef enum {
    RMA2_NOTI_RRA = 1,
    RMA2_NOTI_IRQ = 2,
    RMA2_NOTI_TE = 4,
    RMA2_NOTI_EWA = 8,
    RMA2_NOTI_NTR = 16,
    RMA2_NOTI_ERA = 32
} RMA2_Notification_Modifier;

/* Where a command failed. Its initiator is notified of a failure whatever it asked for. */
typedef enum {
    RMA2_ERROR_REQ = 1,  /* a put's source is not registered, or the connection failed */
    RMA2_ERROR_RESP = 2, /* a get's source is not registered */
    RMA2_ERROR_CMPL = 4  /* the destination is not registered */
} RMA2_Notification_Error;

typedef enum {
    RMA2_REPLAY_MANUAL = 0,
    RMA2_REPLAY_POST = 1,
    RMA2_REPLAY_NOTI = 2,
    RMA2_REPLAY_CLOSE = 4,
    RMA2_REPLAY_ALL = 7
} RMA2_Replay_Buffer_Mode;

typedef struct extoll_list_head {
    struct extoll_list_head *next, *prev;
} extoll_list_head_t;

/* Registered memory: the whole 4 KiB pages that hold the bytes given to rma2_register(). */
typedef struct _region {
    extoll_list_head_t list; /* unused */
    void *start;             /* of the first page */
    unsigned long nla;       /* of `start` */
    uint32_t count;          /* of pages */
    uint32_t offset;         /* of the given address, from `start` */
    void *end;
    size_t size;            /* from `start` to `end` */
    uint64_t refcount;      /* unused */
    void *endpoint;         /* the port */
    struct _region *parent; /* unused */
} RMA2_Region;

/* A prepared command. Fill it in with an rma2_desc_set_*() function. */
typedef struct {
    extoll_list_head_t list;
    RMA2_Handle handle;
    uint64_t reserved0;
    uint64_t value[3];
    uint64_t reserved1;
} RMA2_Descriptor;

/* Read a notification through the rma2_noti_get_*() functions. */
#pragma pack(push, 1)
typedef struct {
    union {
        uint64_t value;
    } word0, word1;
} RMA2_Notification;
#pragma pack(pop)

/* ---- Ports ---- */

/*
 * Errors: RMA2_ERR_NO_DEVICE if WEFT_INTERFACE names no interface, or another of Weft's
 * settings is wrong; RMA2_ERR_FD; RMA2_ERR_PORTS_USED.
 */
RMA2_ERROR rma2_open(RMA2_Port *port);

/* Sends what was posted, then frees the port with its connections, regions and descriptors. */
RMA2_ERROR rma2_close(RMA2_Port port);

/* For a null port, these two return the wildcard. */
RMA2_Nodeid rma2_get_nodeid(RMA2_Port port);
RMA2_VPID rma2_get_vpid(RMA2_Port port);

/* The number of possible node ids, and of possible VPIDs. */
RMA2_Nodeid rma2_get_node_num(RMA2_Port port);
RMA2_VPID rma2_get_proc_num(RMA2_Port port);

/* Does the port's pending work on this thread. A loop that spins on memory is faster with it. */
void rma2_replay_buffer_drain(RMA2_Port port);

/*
 * These settings are only recorded: the notification queue grows on demand, and nothing is ever
 * replayed. Sizes are in bytes, and RMA2_ERR_INV_VALUE unless a positive multiple of 4096.
 */
uint32_t rma2_get_queue_size(RMA2_Port port);
RMA2_ERROR rma2_set_queue_size(RMA2_Port port, uint32_t size);
uint32_t rma2_get_queue_segment_size(RMA2_Port port);
RMA2_ERROR rma2_set_queue_segment_size(RMA2_Port port, uint32_t size);
RMA2_Replay_Buffer_Mode rma2_get_replay_buffer_mode(RMA2_Port port);
void rma2_set_replay_mode(RMA2_Port port, RMA2_Replay_Buffer_Mode mode);

/* ---- Connections ---- */

/*
 * Returns a handle for commands to a port, which may be the caller's own. The first command dials
 * the peer. Connecting again to the same peer returns the same handle, and revives it if its
 * connection has failed.
 * Errors: RMA2_ERR_NOT_YET for physical addresses, RMA2_CONN_RRA or RMA2_CONN_IRQ;
 * RMA2_ERR_INV_VALUE for an unknown option or a wildcard.
 */
RMA2_ERROR rma2_connect(RMA2_Port port, RMA2_Nodeid node, RMA2_VPID vpid,
                        RMA2_Connection_Options options, RMA2_Handle *handle);

/*
 * Undoes one rma2_connect(), and waits until the handle's commands have left this process.
 * Errors: RMA2_ERR_INV_HANDLE.
 */
RMA2_ERROR rma2_disconnect(RMA2_Port port, RMA2_Handle handle);

RMA2_Nodeid rma2_handle_get_node(RMA2_Handle handle);
RMA2_VPID rma2_handle_get_vpid(RMA2_Handle handle);

/* These need the card, and return RMA2_ERR_NOT_YET. */
RMA2_ERROR rma2_request_interrupt(RMA2_Port port, RMA2_Handle handle);
RMA2_ERROR rma2_request_rra(RMA2_Port port, RMA2_Handle handle);
RMA2_ERROR rma2_request_physical_access(RMA2_Port port, RMA2_Handle handle);

/* ---- Regions ---- */

/*
 * Lets every peer read and write the pages that hold the given bytes. Regions may overlap. The
 * _cached form is the same, and the _nomalloc form fills in the caller's struct.
 * Errors: RMA2_ERR_NO_MEM unless the memory is mapped writable; RMA2_ERR_INV_VALUE for size 0.
 */
RMA2_ERROR rma2_register(RMA2_Port port, void *address, size_t size, RMA2_Region **region);
RMA2_ERROR rma2_register_cached(RMA2_Port port, void *address, size_t size, RMA2_Region **region);
RMA2_ERROR rma2_register_nomalloc(RMA2_Port port, void *address, size_t size, RMA2_Region *region);

/*
 * Refuses new accesses, and waits for those in flight. The three forms are the same: each frees the
 * struct only if the library allocated it.
 * Errors: RMA2_ERR_INV_VALUE if the port has no such region.
 */
RMA2_ERROR rma2_unregister(RMA2_Port port, RMA2_Region *region);
RMA2_ERROR rma2_unregister_cached(RMA2_Port port, RMA2_Region *region);
RMA2_ERROR rma2_unregister_nofree(RMA2_Port port, RMA2_Region *region);

/* Offsets, here and in commands, count from the address that was given to rma2_register(). */
RMA2_ERROR rma2_get_nla(RMA2_Region *region, size_t offset, RMA2_NLA *nla);
RMA2_ERROR rma2_get_va(RMA2_Region *region, size_t offset, void **address);
RMA2_ERROR rma2_get_size(RMA2_Region *region, size_t *size);
RMA2_ERROR rma2_get_page_count(RMA2_Region *region, size_t *count);

/* Whether the region's pages contain the range, overlap or adjoin it, or equal it. */
int rma2_get_region_contained(RMA2_Region *region, void *start, size_t size);
int rma2_get_region_overlap(RMA2_Region *region, void *start, size_t size);
int rma2_get_region_equal(RMA2_Region *region, void *start, size_t size);

/* ---- Commands ---- */

/*
 * Commands to one peer start in posting order. A put may overtake the reading of an earlier get.
 * The last aligned word of a put or a get lands last and whole, so a program can spin on it. A
 * transfer within one aligned 8-byte word lands in a single store. A post blocks while 1024
 * commands to the peer are in flight.
 *
 * `size` is from 1 byte to 8 MiB. The _qw forms need a multiple of 8. The _direct forms name local
 * memory by its NLA.
 *
 * Errors: RMA2_ERR_INV_HANDLE; RMA2_ERR_INV_VALUE for a size, lock number, spec or modifier out of
 * range, or another port's region; RMA2_ERR_WRONG_ARG for a _qw size; RMA2_ERR_NOT_YET for a
 * modifier other than RMA2_CMD_NTR; RMA2_ERR_NO_CONNECT once the connection has failed.
 */
RMA2_ERROR rma2_post_put_bt(RMA2_Port port, RMA2_Handle handle, RMA2_Region *region,
                            uint32_t offset, uint32_t size, RMA2_NLA remote,
                            RMA2_Notification_Spec spec, RMA2_Command_Modifier modifier);
RMA2_ERROR rma2_post_put_qw(RMA2_Port port, RMA2_Handle handle, RMA2_Region *region,
                            uint32_t offset, uint32_t size, RMA2_NLA remote,
                            RMA2_Notification_Spec spec, RMA2_Command_Modifier modifier);
RMA2_ERROR rma2_post_get_bt(RMA2_Port port, RMA2_Handle handle, RMA2_Region *region,
                            uint32_t offset, uint32_t size, RMA2_NLA remote,
                            RMA2_Notification_Spec spec, RMA2_Command_Modifier modifier);
RMA2_ERROR rma2_post_get_qw(RMA2_Port port, RMA2_Handle handle, RMA2_Region *region,
                            uint32_t offset, uint32_t size, RMA2_NLA remote,
                            RMA2_Notification_Spec spec, RMA2_Command_Modifier modifier);
RMA2_ERROR rma2_post_put_bt_direct(RMA2_Port port, RMA2_Handle handle, RMA2_NLA local,
                                   uint32_t size, RMA2_NLA remote, RMA2_Notification_Spec spec,
                                   RMA2_Command_Modifier modifier);
RMA2_ERROR rma2_post_put_qw_direct(RMA2_Port port, RMA2_Handle handle, RMA2_NLA local,
                                   uint32_t size, RMA2_NLA remote, RMA2_Notification_Spec spec,
                                   RMA2_Command_Modifier modifier);
RMA2_ERROR rma2_post_get_bt_direct(RMA2_Port port, RMA2_Handle handle, RMA2_NLA local,
                                   uint32_t size, RMA2_NLA remote, RMA2_Notification_Spec spec,
                                   RMA2_Command_Modifier modifier);
RMA2_ERROR rma2_post_get_qw_direct(RMA2_Port port, RMA2_Handle handle, RMA2_NLA local,
                                   uint32_t size, RMA2_NLA remote, RMA2_Notification_Spec spec,
                                   RMA2_Command_Modifier modifier);

/* Puts the low `size` bytes of `value`, from 1 to 8. */
RMA2_ERROR rma2_post_immediate_put(RMA2_Port port, RMA2_Handle handle, uint32_t size,
                                   uint64_t value, RMA2_NLA remote, RMA2_Notification_Spec spec,
                                   RMA2_Command_Modifier modifier);

/* Delivers `tag` and `value` in a completer notification, if `spec` asks for one. */
RMA2_ERROR rma2_post_notification(RMA2_Port port, RMA2_Handle handle, RMA2_Class tag,
                                  uint64_t value, RMA2_Notification_Spec spec,
                                  RMA2_Command_Modifier modifier);

/*
 * Adds `add` to one of the peer's 16384 locks if its value is at most `compare`. A lock is a signed
 * 32-bit counter that starts at 0. The command follows the earlier puts and gets to that peer,
 * whichever `unit` it names.
 */
RMA2_ERROR rma2_post_lock(RMA2_Port port, RMA2_Handle handle, uint32_t unit, uint32_t number,
                          int32_t compare, int32_t add, RMA2_Notification_Spec spec,
                          RMA2_Command_Modifier modifier);

/* ---- Descriptors ---- */

/* A descriptor may also be the caller's own memory. */
RMA2_ERROR rma2_desc_alloc(RMA2_Port port, RMA2_Descriptor **descriptor);
RMA2_ERROR rma2_desc_free(RMA2_Port port, RMA2_Descriptor *descriptor);

/* Gives the number of descriptors left, out of 65536. */
RMA2_ERROR rma2_desc_query_free(RMA2_Port port, int *count);

/*
 * Each prepares the command of the matching rma2_post_*() function, and checks it likewise.
 * Errors: also RMA2_ERR_WRONG_CMD unless `opcode` is a byte or quadword put or get.
 */
RMA2_ERROR rma2_desc_set_put_get(RMA2_Descriptor *descriptor, RMA2_Handle handle,
                                 RMA2_Command opcode, uint32_t size, RMA2_Notification_Spec spec,
                                 RMA2_Command_Modifier modifier, uint64_t source,
                                 uint64_t destination);
RMA2_ERROR rma2_desc_set_immediate_put(RMA2_Descriptor *descriptor, RMA2_Handle handle,
                                       RMA2_Notification_Spec spec, RMA2_Command_Modifier modifier,
                                       uint32_t size, uint64_t remote, uint64_t value);
RMA2_ERROR rma2_desc_set_noti_put(RMA2_Descriptor *descriptor, RMA2_Handle handle,
                                  RMA2_Notification_Spec spec, RMA2_Command_Modifier modifier,
                                  RMA2_Class tag, uint64_t value);
RMA2_ERROR rma2_desc_set_lock(RMA2_Descriptor *descriptor, RMA2_Handle handle,
                              RMA2_Notification_Spec spec, RMA2_Command_Modifier modifier,
                              uint8_t unit, uint32_t number, uint32_t compare, uint32_t add);

/* Posts a copy of the prepared command, so the descriptor can be reused at once. */
RMA2_ERROR rma2_post_descriptor(RMA2_Port port, RMA2_Handle handle, RMA2_Descriptor *descriptor);

/* ---- Notifications ---- */

/*
 * Both give the oldest notification, which stays the oldest until rma2_noti_free(). If there is
 * none, the probe returns RMA2_NO_NOTI, and the other call sleeps.
 * Errors: RMA2_ERR_NO_MEM, once, after a notification was dropped for lack of memory.
 */
RMA2_ERROR rma2_noti_probe(RMA2_Port port, RMA2_Notification **notification);
RMA2_ERROR rma2_noti_get_block(RMA2_Port port, RMA2_Notification **notification);

/* Errors: RMA2_ERR_INV_VALUE unless the notification is the one that the port last gave. */
RMA2_ERROR rma2_noti_free(RMA2_Port port, RMA2_Notification *notification);

/* Copies a notification. The original must still be freed. */
RMA2_ERROR rma2_noti_dup(RMA2_Notification *notification, RMA2_Notification *copy);

/* Wildcards for matching. */
extern const RMA2_Class RMA2_CLASS_ANY;
extern const RMA2_Nodeid RMA2_NODEID_ANY;
extern const RMA2_VPID RMA2_VPID_ANY;
extern const uint32_t RMA2_LOCK_ANY;
extern const RMA2_NLA RMA2_ANY_NLA;

/* Flags for matching. */
extern const uint32_t RMA2_DEFAULT_FLAG;
extern const uint32_t RMA2_BLOCK_FLAG;          /* wait for a notification */
extern const uint32_t RMA2_MATCH_LAST_NLA_FLAG; /* `nla` is the end of the transfer */

/*
 * Each gives the oldest notification as rma2_noti_probe() or rma2_noti_get_block() does, and
 * returns RMA2_ERR_NO_MATCH if it differs from the arguments. Later ones are not searched. The noti
 * forms match completer notifications of notification puts, and the lock forms match responder
 * notifications of locks.
 */
RMA2_ERROR rma2_noti_match(RMA2_Port port, RMA2_Command opcode, RMA2_Nodeid node, RMA2_VPID vpid,
                           RMA2_Notification_Spec types, RMA2_NLA nla, int flags,
                           RMA2_Notification **notification);
RMA2_ERROR rma2_noti_match_block(RMA2_Port port, RMA2_Command opcode, RMA2_Nodeid node,
                                 RMA2_VPID vpid, RMA2_Notification_Spec types, RMA2_NLA nla,
                                 int flags, RMA2_Notification **notification);
RMA2_ERROR rma2_noti_noti_match(RMA2_Port port, RMA2_Class tag, RMA2_Nodeid node, RMA2_VPID vpid,
                                RMA2_Notification **notification);
RMA2_ERROR rma2_noti_noti_match_block(RMA2_Port port, RMA2_Class tag, RMA2_Nodeid node,
                                      RMA2_VPID vpid, RMA2_Notification **notification);
RMA2_ERROR rma2_noti_lock_match(RMA2_Port port, uint32_t number, RMA2_Nodeid node, RMA2_VPID vpid,
                                RMA2_Notification **notification);
RMA2_ERROR rma2_noti_lock_match_block(RMA2_Port port, uint32_t number, RMA2_Nodeid node,
                                      RMA2_VPID vpid, RMA2_Notification **notification);

/* For any notification, which must not be null. The error is 0 or an RMA2_Notification_Error. */
RMA2_Command rma2_noti_get_cmd(RMA2_Notification *notification);
RMA2_Notification_Spec rma2_noti_get_notification_type(RMA2_Notification *notification);
RMA2_Notification_Modifier rma2_noti_get_mode(RMA2_Notification *notification);
uint8_t rma2_noti_get_error(RMA2_Notification *notification);
RMA2_Nodeid rma2_noti_get_remote_nodeid(RMA2_Notification *notification);
RMA2_VPID rma2_noti_get_remote_vpid(RMA2_Notification *notification);

/* For a put or a get: the NLA on this side, the size, and the bytes from `start` to its end. */
uint64_t rma2_noti_get_local_address(RMA2_Notification *notification);
uint32_t rma2_noti_get_size(RMA2_Notification *notification);
uint32_t rma2_noti_get_total_size(RMA2_NLA start, RMA2_Notification *notification);

/* For a notification put. */
uint64_t rma2_noti_get_notiput_payload(RMA2_Notification *notification);
uint8_t rma2_noti_get_notiput_class(RMA2_Notification *notification);

/*
 * For a lock: its number, its value afterwards, and 1 if the addition took place. A requester
 * notification has `compare` as the value, and the result 0.
 */
uint32_t rma2_noti_get_lock_number(RMA2_Notification *notification);
uint32_t rma2_noti_get_lock_value(RMA2_Notification *notification);
uint8_t rma2_noti_get_lock_result(RMA2_Notification *notification);

/* Describe a notification in one line: on standard output, in a file, or in `length` bytes. */
void rma2_noti_dump(RMA2_Notification *notification);
void rma2_noti_fdump(RMA2_Notification *notification, FILE *file);
void rma2_noti_sdump(RMA2_Notification *notification, char *text, int length);

#ifdef __cplusplus
}
#endif

#endif
