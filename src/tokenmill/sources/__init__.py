"""Files to records, each with its file and line.

`inputs` finds the files. `reading.cut` divides a file into chunks that workers read apart with
`reading.read`. A new type of file is a module with a `READER`, a line in `reading.READERS`, and
a way for `sniffing` to recognise it.
"""
