# shellcheck shell=bash
# The lab's cgroups. `cluster` and `machine` source this file, with LAB set to a canonical path.
# Each kubelet's cgroupRoot is /$LAB_CGROUP/NODE_NAME, below the cgroup of the process that ran `cluster up`.
# Kubelets that share a cgroupRoot delete each other's pod cgroups.
LAB_CGROUP=k8s-lab-$(printf %s "$LAB" | sha256sum | cut -c1-16)

# Mounts the cgroup v1 hierarchies again, so that they start at the root of the caller's cgroup namespace.
mount_cgroups() {
  local controller
  mount -t tmpfs tmpfs /sys/fs/cgroup
  for controller in cpu cpuacct cpuset memory devices freezer blkio pids; do
    mkdir /sys/fs/cgroup/$controller; mount -t cgroup -o $controller cgroup /sys/fs/cgroup/$controller
  done
  mkdir /sys/fs/cgroup/{systemd,unified}
  mount -t cgroup -o none,name=systemd cgroup /sys/fs/cgroup/systemd
  mount -t cgroup2 cgroup2 /sys/fs/cgroup/unified
}

# Creates the cgroupRoot of the node named $1 in every hierarchy. A kubelet does not start without it.
create_cgroup_root() {
  local hierarchy
  for hierarchy in /sys/fs/cgroup/*; do mkdir -p "$hierarchy/$LAB_CGROUP/$1"; done
}

# Prints each cgroup whose path ends in /$1. It searches, because `up` and `down` can run in different cgroups.
# Other programs' cgroups can vanish during the search, so errors are ignored.
find_cgroups() { find /sys/fs/cgroup -type d -path "*/$1" -prune -print 2>/dev/null || true; }

# Removes each cgroup whose path ends in /$1, with its descendants. A cgroup is busy until its killed processes have exited.
remove_cgroups() {
  local cgroup deadline=$((SECONDS + 30))
  find_cgroups "$1" | while read -r cgroup; do
    until find "$cgroup" -depth -type d -delete 2>/dev/null || [ ! -d "$cgroup" ]; do
      [ $SECONDS -lt $deadline ] || { echo "cannot remove the cgroup $cgroup after 30 s: it still has processes" >&2; exit 1; }
      sleep 0.2
    done
  done
}
