SUBDIRS = unit bench/lib
