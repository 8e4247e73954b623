/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A member of a chat room. Usage: chat_client ADDRESS NAME
 *
 * Each line of input goes to all other members, and "/file PATH" sends them a file, which they save
 * in their working directories. "/quit" or the end of the input leaves, once all is sent.
 *
 * It shows how Weft joins an event loop: one poll() waits for the queue and for the input.
 */
#include "../check.h"
#include "chat.h"
#include "downloads.h"

#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <weft.h>

struct client {
    weft_conn *conn;
    bool may_send; /* connected, not leaving, and `out` is free */
    bool leaving, closed;
    int exit_status;
    int upload; /* the file on its way out, or -1 */
    struct message in, out;

    char input[BODY_SIZE];
    size_t input_length;
    bool input_ended;
};

/* ---- Speaking ---- */

static void send_out(struct client *client, enum kind kind, size_t length)
{
    client->out.header = (struct header){ .kind = kind, .length = (uint32_t)length };
    client->may_send = false;
    check_post(weft_send(client->conn, &client->out, size_of(&client->out), 0, 0));
}

static void begin_upload(struct client *client, const char *path)
{
    struct stat file;
    int fd = open(path, O_RDONLY | O_NONBLOCK);

    if (fd < 0 || fstat(fd, &file) < 0 || !S_ISREG(file.st_mode)) {
        warnx("cannot send '%s': %s", path, fd < 0 ? strerror(errno) : "not a regular file");
        client->exit_status = 1;
        if (fd >= 0)
            close(fd);
        return;
    }
    const char *name = basename(path);
    size_t length = strlen(name);
    client->upload = fd;
    memmove(client->out.body, name, length);
    send_out(client, FILE_BEGINS, length);
}

static void continue_upload(struct client *client)
{
    ssize_t length = read(client->upload, client->out.body, BODY_SIZE);

    if (length > 0) {
        send_out(client, FILE_GOES_ON, (size_t)length);
        return;
    }
    if (length < 0) {
        warn("cannot read the file");
        client->exit_status = 1;
    }
    close(client->upload);
    client->upload = -1;
    send_out(client, length < 0 ? FILE_FAILS : FILE_ENDS, 0);
}

static void leave(struct client *client)
{
    client->may_send = false;
    client->leaving = true;
    check(weft_disconnect(client->conn));
}

/* Moves the next line to the body of `out`, as a string. One too long for it comes in pieces. */
static bool take_line(struct client *client)
{
    const char *end = memchr(client->input, '\n', client->input_length);
    size_t length = end ? (size_t)(end - client->input) : client->input_length;
    size_t used = length + (end != NULL);

    if (!end && length < BODY_SIZE - 1 && !(client->input_ended && length))
        return false;
    if (length && client->input[length - 1] == '\r')
        length--;
    memcpy(client->out.body, client->input, length);
    client->out.body[length] = '\0';
    client->input_length -= used;
    memmove(client->input, client->input + used, client->input_length);
    return true;
}

static void obey(struct client *client, const char *line)
{
    if (strcmp(line, "/quit") == 0)
        leave(client);
    else if (strcmp(line, "/file") == 0 || strncmp(line, "/file ", strlen("/file ")) == 0)
        begin_upload(client, line + strlen("/file") + strspn(line + strlen("/file"), " "));
    else
        send_out(client, LINE, strlen(line));
}

/* Afterwards, `may_send` means that it needs more input. */
static void speak(struct client *client)
{
    while (client->may_send) {
        if (client->upload >= 0)
            continue_upload(client);
        else if (take_line(client))
            obey(client, client->out.body);
        else if (client->input_ended)
            leave(client);
        else
            return;
    }
}

static void read_input(struct client *client)
{
    ssize_t length = read(STDIN_FILENO, client->input + client->input_length,
                          BODY_SIZE - 1 - client->input_length);

    if (length > 0)
        client->input_length += (size_t)length;
    else
        client->input_ended = true;
}

/* ---- Listening ---- */

/* Other members must not control this terminal. */
static void make_printable(char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (iscntrl((unsigned char)text[i]) && text[i] != '\t')
            text[i] = '?';
}

static void show(struct message *message)
{
    char *sender = message->header.name;
    int length = (int)message->header.length;

    sender[NAME_SIZE - 1] = '\0';
    make_printable(sender, strlen(sender));
    if (message->header.kind != FILE_GOES_ON)
        make_printable(message->body, message->header.length);

    switch (message->header.kind) {
    case LINE:
        printf("%s: %.*s\n", sender, length, message->body);
        break;
    case FILE_BEGINS:
        download_begin(sender, message->body, message->header.length);
        break;
    case FILE_GOES_ON:
        download_append(sender, message->body, message->header.length);
        break;
    case FILE_ENDS:
        download_finish(sender);
        break;
    case FILE_FAILS:
        download_cancel(sender, "the sender could not read it");
        break;
    case JOINED:
        printf("* %s has joined\n", sender);
        break;
    case LEFT:
        download_cancel(sender, "the sender has left");
        printf("* %s has left%s%.*s\n", sender, length ? ": " : "", length, message->body);
        break;
    }
}

static void note_end(struct client *client, const weft_event *event)
{
    client->closed = true;
    if (client->leaving && event->status == WEFT_OK)
        return;
    client->exit_status = 1;
    if (event->status == WEFT_E_REJECTED && event->length) {
        size_t length = strnlen(event->data, event->length);
        make_printable(event->data, length);
        warnx("the server refused: %.*s", (int)length, (const char *)event->data);
    } else {
        warnx("%s", event->status ? weft_strerror(event->status) : "the server has dropped us");
    }
}

static void handle(struct client *client, const weft_event *event)
{
    if (event->type == WEFT_CLOSED) {
        note_end(client, event);
    } else if (event->status) {
        return; /* WEFT_CLOSED follows */
    } else if (event->type == WEFT_RECV) {
        if (event->length != size_of(&client->in))
            errx(1, "that is not a chat server");
        show(&client->in);
        check_post(weft_recv(client->conn, &client->in, sizeof client->in, 0));
    } else {
        client->may_send = true; /* connected, or sent */
    }
}

/* ---- The loop ---- */

static void run(struct client *client, weft_queue *queue)
{
    struct pollfd sources[] = { { .fd = weft_queue_fd(queue), .events = POLLIN },
                                { .fd = STDIN_FILENO, .events = POLLIN } };
    weft_event events[4];

    check(sources[0].fd);
    while (!client->closed) {
        int count = weft_poll(queue, events, 4);
        check(count);
        for (int i = 0; i < count; i++)
            handle(client, &events[i]);
        speak(client);

        /* With events coming, this only looks at the input; otherwise it sleeps. */
        if (!count)
            check(weft_queue_arm(queue));
        sources[1].fd = client->may_send ? STDIN_FILENO : -1;
        if (poll(sources, 2, count ? 0 : -1) > 0 && sources[1].revents) {
            read_input(client);
            speak(client);
        }
    }
}

int main(int argc, char **argv)
{
    static struct client client = { .upload = -1 };
    char hello[sizeof CHAT_GREETING + NAME_SIZE];
    weft_context *context;
    weft_queue *queue;

    if (argc != 3) {
        fputs("Usage: chat_client ADDRESS NAME\n"
              "Type lines, \"/file PATH\" or \"/quit\". Files arrive in the working directory.\n",
              stderr);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    signal(SIGXFSZ, SIG_IGN);
    snprintf(hello, sizeof hello, "%s%s", CHAT_GREETING, argv[2]);

    const weft_connect_options options = { .size = sizeof options,
                                           .data = hello,
                                           .length = strlen(hello) };
    check(weft_open(NULL, &context, &queue));
    check(weft_conn_open(queue, NULL, &client.conn));
    check_post(weft_recv(client.conn, &client.in, sizeof client.in, 0));
    check(weft_connect(client.conn, argv[1], &options));
    run(&client, queue);
    download_cancel_all();
    weft_close(context);
    return client.exit_status;
}
