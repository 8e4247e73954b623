/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Measures two MPI ranks: `mpi TEST BYTES SECONDS`. Prints half a round trip in us for send-lat,
 * millions of messages a second for send-rate, and GB/s for send-bw.
 */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A batch is this many round trips, or this many messages in flight and one reply. */
enum { BATCH = 64, SLICES = 9 };

static void ping_pong(int rank, char *buffer, int size)
{
    for (int i = 0; i < 2 * BATCH; i++) {
        if (i % 2 == rank)
            MPI_Send(buffer, size, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
        else
            MPI_Recv(buffer, size, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

static void stream(int rank, char *buffer, int size)
{
    MPI_Request requests[BATCH];

    for (int i = 0; i < BATCH; i++) {
        if (rank == 0)
            MPI_Isend(buffer, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &requests[i]);
        else
            MPI_Irecv(buffer, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &requests[i]);
    }
    MPI_Waitall(BATCH, requests, MPI_STATUSES_IGNORE);
    if (rank == 0)
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    else
        MPI_Send(NULL, 0, MPI_BYTE, 0, 1, MPI_COMM_WORLD);
}

struct workload {
    void (*run_batch)(int rank, char *buffer, int size);
    int rank, size;
    char *buffer;
};

/* Both ranks get the time that rank 0 measured, so that they decide alike. */
static double time_batches(const struct workload *workload, long count)
{
    double start = MPI_Wtime();

    for (long i = 0; i < count; i++)
        workload->run_batch(workload->rank, workload->buffer, workload->size);
    double seconds = MPI_Wtime() - start;
    MPI_Bcast(&seconds, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    return seconds;
}

static int compare_times(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Warms up while it finds the length of a slice, and returns a batch's time in the median slice. */
static double median_batch_seconds(const struct workload *workload, double duration)
{
    double slices[SLICES];
    long count = 1;

    time_batches(workload, 1); /* connects */
    while (time_batches(workload, count) < duration / SLICES / 2)
        count *= 2;
    for (int i = 0; i < SLICES; i++)
        slices[i] = time_batches(workload, count) / (double)count;
    qsort(slices, SLICES, sizeof *slices, compare_times);
    return slices[SLICES / 2];
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("usage: mpirun -n 2 mpi send-lat|send-rate|send-bw BYTES SECONDS\n", stderr);
        return 2;
    }
    bool is_latency = strcmp(argv[1], "send-lat") == 0, is_rate = strcmp(argv[1], "send-rate") == 0;
    struct workload workload = { .run_batch = is_latency ? ping_pong : stream,
                                 .size = (int)strtol(argv[2], NULL, 10) };

    workload.buffer = aligned_alloc(4096, ((size_t)workload.size | 4095) + 1);
    if (!workload.buffer)
        return 1;
    memset(workload.buffer, 1, (size_t)workload.size);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &workload.rank);
    double us = 1e6 * median_batch_seconds(&workload, strtod(argv[3], NULL)) / BATCH;
    if (workload.rank == 0)
        printf("%g\n", is_latency ? us / 2 : is_rate ? 1 / us : workload.size / us / 1e3);
    MPI_Finalize();
    free(workload.buffer);
    return 0;
}
