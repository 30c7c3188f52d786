"""Delivery by multicast, as messages in and messages out.

Whatever a host sends reaches all viewers, so it must not depend on how many there are. Each worker
is sent in two ways, which both carry updates that can be read alone:

The stream is for viewers that announce themselves, and is silent while none does. It has the news
at once, and the answers to what viewers ask for.

    worker's host (transmitter.py)              viewer
    beacon, with the stream's id            ->
                                            <-  Request: I watch this stream
    a heartbeat                             ->
                                            <-  Ask: an overview                    (asking.py)
    each plot's tally and newest points     ->
                                            <-  Ask: these indices of these plots
    those, the newest first                 ->

An Ask names the last update that its viewer has. What was sent after that one is on its way, and is
not sent again. So no timer decides when to repeat, and many viewers cost as much as one.

The repeat is for viewers that cannot ask, as on a one-way network. It is slow, and walks through
all that the worker has, a lap, again and again. After the job, a few laps are sent fast. So a
viewer that hears nothing but beacons and the repeat still gets the whole run.

The repeat goes by EPGM, and the stream by plain UDP. Under heavy loss PGM can deliver nothing for
seconds after a viewer joins. It also needs a unicast route for its repairs, and those grow with the
number of viewers.

Loss is repaired at two levels. A lost packet of the stream is made up for within about 3 s
(packets.py), and one of the repeat by PGM. After a longer outage whole updates are lost. The viewer
then sees a gap in their numbers and asks for an overview again, or else waits for the next lap.

A track takes values only in the order of their indices. So the viewer holds what lies beyond a gap
(reassembly.py), though points are already shown. An ending comes with the total of all indices, and
counts only once the viewer has reached that total. If the host falls silent before that, the viewer
gives up on its gaps, stores what it held, and shows the rest as missing.
"""
