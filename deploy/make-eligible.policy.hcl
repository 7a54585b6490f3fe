# Add this for the make_eligible action. Nomad has nothing narrower: it also
# lets the token drain and purge any node.
node {
  policy = "write"
}
