# SPDX-License-Identifier: BSD-3-Clause
# Draws one sweep as SVG. bench/run sets `transport`, `test`, and `curves`: a file whose columns are
# the size and the figures of Weft, UCX, libfabric and the bare machine.

set terminal svg size 640, 440 font "sans-serif,15" background "white"
set datafile missing "?"

is_latency = test eq "send-lat"
set title (is_latency ? "Latency" : "Bandwidth") . " over " . \
    (transport eq "shm" ? "shared memory" : "loopback TCP") . \
    (is_latency ? " (lower is better)" : " (higher is better)")
set xlabel "Message size, bytes"
set ylabel is_latency ? "Half a round trip, microseconds" : "GB/s"

set logscale x 2
set xrange [1:2**26]
set xtics nomirror ("1" 1, "16" 2**4, "256" 2**8, "4K" 2**12, "64K" 2**16, "1M" 2**20, "16M" 2**24)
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
set style line 4 linecolor "#606060" linewidth 1.5 pointtype -1 dashtype 2

# libfabric's benchmark has latency only.
libfabric = is_latency ? "'' using 1:4 title 'libfabric' linestyle 3," : ""
plot curves using 1:2 title "Weft" linestyle 1, "" using 1:3 title "UCX" linestyle 2, \
    @libfabric "" using 1:5 title "No library" linestyle 4
