"""Paths on a disk, HDFS or an object store."""
