"""The Python clients and the opserve command, against one server and against replicas."""
