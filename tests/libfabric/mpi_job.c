/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An MPI program that checks its own results: an exchange between all ranks, and a window.
 * With the argument "die", the last rank prints the time and is killed while the others wait.
 */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static int rank, ranks;

static void require(int holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "rank %d: wrong result of %s\n", rank, what);
    exit(1);
}

static void exchange_with_all(int count)
{
    int total = count * ranks;
    int *sent = calloc(2 * (size_t)total, sizeof *sent);

    require(sent != NULL, "calloc");
    int *got = sent + total;
    for (int i = 0; i < total; i++)
        sent[i] = rank * total + i;
    MPI_Alltoall(sent, count, MPI_INT, got, count, MPI_INT, MPI_COMM_WORLD);
    for (int i = 0; i < total; i++)
        require(got[i] == i / count * total + rank * count + i % count, "MPI_Alltoall");
    free(sent);
}

static void use_a_window(void)
{
    static int cells[2];
    const int one = 1;
    MPI_Win window;

    MPI_Win_create(cells, sizeof cells, sizeof *cells, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Put(&rank, 1, MPI_INT, (rank + 1) % ranks, 0, 1, MPI_INT, window);
    MPI_Accumulate(&one, 1, MPI_INT, 0, 1, 1, MPI_INT, MPI_SUM, window);
    MPI_Win_fence(0, window);
    require(cells[0] == (rank + ranks - 1) % ranks, "MPI_Put");
    require(cells[1] == (rank ? 0 : ranks), "MPI_Accumulate");
    MPI_Win_free(&window);
}

static void die(void)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    printf("dying at %lld ms\n", now.tv_sec * 1000LL + now.tv_nsec / 1000000);
    fflush(stdout);
    raise(SIGKILL);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    exchange_with_all(1);
    exchange_with_all(20000);
    use_a_window();
    if (argc > 1 && rank == ranks - 1)
        die();
    if (argc > 1)
        MPI_Recv(NULL, 0, MPI_INT, ranks - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        printf("%d ranks agree\n", ranks);
    return MPI_Finalize();
}
