# SPDX-License-Identifier: BSD-3-Clause
# Draws one test of the main table as SVG. bench/run sets `transport`, `test`, and `curves`: a file
# whose columns are the size and the times of Weft, UCX, libfabric and a socket. Its first word says
# whether the cores were near or far.

set terminal svg size 640, 440 font "sans-serif,15" background "white"

is_latency = test eq "ping"
set title (is_latency ? "Latency" : "Bandwidth") . " over " . \
    (transport eq "shm" ? "shared memory" : "loopback TCP") . \
    (is_latency ? " (lower is better)" : " (higher is better)")
set xlabel "Message size, bytes (" . system("cut -d' ' -f1 '" . curves . "' | head -n 1") . " cores, spinning)"
set ylabel is_latency ? "Half a round trip, microseconds" : "GB/s"

set logscale x 2
set xrange [8:*] noextend
set xtics nomirror ("16" 2**4, "256" 2**8, "4K" 2**12, "64K" 2**16, "1M" 2**20, "16M" 2**24)
set ytics nomirror
if (is_latency) { set logscale y } else { set yrange [0:*] }
set border 3 linecolor "#606060"
set grid linetype 1 linecolor "#e4e4e4"
set bmargin 5.5
set key at screen 0.52, 0.02 center bottom horizontal maxrows 1 Left reverse samplen 2 width -2

# The colours stay apart for the colour-blind, and so do the marks.
set style data linespoints
set style line 1 linecolor "#0072b2" linewidth 3 pointtype 7 pointsize 0.5
set style line 2 linecolor "#d55e00" linewidth 2 pointtype 5 pointsize 0.6
set style line 3 linecolor "#009e73" linewidth 2 pointtype 9 pointsize 0.7
set style line 4 linecolor "#606060" linewidth 2 pointtype 6 pointsize 0.6 dashtype 2

figure(size, us) = is_latency ? us : size / us / 1e3
names = "Weft UCX libfabric " . (transport eq "shm" ? "'Unix socket'" : "'TCP socket'")
plot for [i = 1:4] curves skip 1 using 1:(figure($1, column(i + 1))) title word(names, i) linestyle i
