# Runs episodes in Ray actors, on this machine or on the cluster at executor.address.
kind: ray
