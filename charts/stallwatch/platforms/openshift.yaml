# OpenShift 4.11 and later, under the `restricted-v2` security context constraint. Rendered in the tests, and not run
# on OpenShift.
pods:
  # The constraint assigns a user from the namespace's range, and refuses any other.
  runAsUser: false
