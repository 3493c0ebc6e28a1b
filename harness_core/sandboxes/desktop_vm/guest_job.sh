# Starts the script in the folder $job unless that was done, and waits up to $wait seconds for it to end.
# Prints its status, or "running", and then the ends of its output in base64.
# The job holds a lock while it lives, so waiting needs no polling and also notices a job that was killed.
cd "$job" 2>/dev/null || { echo 137; exit; }
if mkdir started 2>/dev/null; then
    exec 9>lock
    flock 9
    HARNESSGRID_COMMAND=${job##*/} setsid -f bash -c "echo \$\$ >pid; { $start; } 9>&-; echo \$? >status" \
        </dev/null >output 2>&1
    exec 9>&-
fi
if flock -w "$wait" lock true; then cat status 2>/dev/null || echo 137; else echo running; fi
if [ "$(stat -c %s output)" -le $((2 * half)) ]; then head -c $((2 * half)) output
else head -c $((half + 1)) output; tail -c "$half" output; fi | base64 -w 0
