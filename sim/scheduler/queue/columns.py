"""These are the layouts of the integer tables that the queue shares with its kernels."""

NONE = -1  # This stands for no slot and for no row.

# A failed pod has a *slot*, which is a row of the table of pods. The backoff queue is ordered by
# the columns from BACKOFF_ENDS to SEQUENCE, and the active queue by those from SORT_KEY on.
BACKOFF_ENDS = 0  # The pod is active from this time on, once it is woken.
SORT_KEY = 1  # The key takes three columns.
TIMESTAMP = 4
SEQUENCE = 5
NEXT = 6  # This links the slots of a sorted run, and the free slots.
CLASS = 7  # This is NONE once the pod has left the queue.
REFUSERS = 8  # This has a bit for each plugin that refused the pod. After an error it is 0.
FAILURES = 9
ERRORS = 10  # This counts the errors since the pod was last refused.
TRIED_AFTER = 11  # This is the number of changes that the cluster had had at the last attempt.
NOMINATED_ROW = 12
MUST_TRY = 13  # If this is set, the next attempt is a real one.
INSTANT_AT = 14  # An initial pod's attempts take no time at this instant.
POD_COLUMNS = 15

# A class holds the failed pods of one shape.
GROUP = 0
CLASS_WOKEN = 1  # These are the bits of the plugins whose hints have agreed to a new event.
JUDGED_AFTER = 2  # The next column holds until the number of changes is past this one.
CLASS_REFUSERS = 3
# When the log of changed nodes had so many entries, no node had room for the class. By the next
# column, none had room even without its pods of lower priority.
NO_ROOM_AT, NO_VICTIMS_AT = 4, 5
ALL_ROOM_AT = 6  # At this entry, every node that reaches NodeResourcesFit had room for the class.
CLASS_NEEDS = 7  # From here on come the amounts that must be free, one for each resource.

# A group holds the classes that differ only in their requests.
GROUP_WOKEN = 0
DEPARTURE_BITS = 1  # These plugins wake a pod when any other pod leaves a node.
CYCLE_TIME = 2
PRIORITY = 3
PREEMPTS = 4
EPOCH = 5  # The next five columns hold while the cluster is in this epoch.
VERDICTS = 6  # This refers to an array that has one of the values below for each node.
ROWS = 7
ROWS_AT_FIT = 8  # So many nodes pass the filters that run before NodeResourcesFit.
EARLY_REFUSERS = 9  # These plugins refused the other nodes.
FIT_BIT = 10
BACKED = 11  # This has a bit for each resource that devices stand in for.
READS_NODE_PODS = 12  # If this is set, a node's verdict is forgotten when its pods change.
LOG_READ = 13  # The group has seen so many entries of the log of changed nodes.
OPEN_COUNT = 14  # So many nodes are listed as open. It is NONE if all must be searched.
LEARNED_AT = 15  # The log had so many entries when the group's verdicts were made anew.
GROUP_NEEDS = 16  # From here on comes the least that any of the classes needs.

# A node is *open* to a group if it may have room for the group's least needs.
MOST_OPEN = 128

# These say what the filters other than NodeResourcesFit are known to make of a node.
UNKNOWN = 0
EXCLUDED = 1  # A filter before NodeResourcesFit refuses it, and preemption does not help.
REFUSED_EARLY = 2  # Such a filter refuses it, but preemption might help.
NO_VICTIMS = 3  # A later filter refuses it, even without its pods of lower priority.
REFUSED_BY = 4  # Add the index of a later filter's plugin to this. Preemption does not help.

# These are the heaps of woken pods. A pod that failed by an error must wait its backoff out.
ACTIVE, BACKOFF, ERROR_BACKOFF = range(3)

# These are the cells of the header.
HEAP_SIZE = 0  # There is one for each heap.
LAST_PUSHED = 3  # There is one for each heap.
POOL_START, POOL_END = 6, 7  # The unschedulable pool is this part of its array, oldest first.
FREE_SLOT = 8
SLOTS_USED = 9
LAST_SEQUENCE = 10
FIRST_BACKOFF, LONGEST_BACKOFF = 11, 12
NEXT_FLUSH = 13
# The pod that was last taken for a real attempt had these counts.
TAKEN_FAILURES, TAKEN_ERRORS = 14, 15
HEADER_CELLS = 16
