"""Reading recordings. Each module builds on the ones before it.

reader.py     finds a file's chunks, and checks and unpacks their bytes.
lookup.py     finds the chunks of one plot, through the offset table.
values.py     turns chunks into points and plot objects. Nothing else does.
upgrade.py    supplies what files of older formats lack.
overview.py   tells whose file it is and how it ends, without reading any values.
playback.py   plays a file into a Store, and goes on as the file grows.
sealed.py     reads a closed file's plots on demand instead, and chooses between the two ways.
"""
