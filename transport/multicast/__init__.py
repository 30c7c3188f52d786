"""Between hosts, by multicast: EPGM for the repeat, and UDP for beacons, streams and requests.

Helper processes own the EPGM sockets. A viewer has one for each interface, and so have all the
workers of a host together. protocol/multicast/ says what is sent.
"""
