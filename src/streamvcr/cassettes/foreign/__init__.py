"""The files of vcrpy and cassetter. Nothing here imports either."""
