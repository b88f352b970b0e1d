# The alert rules, by their key in prometheusRule.alerts. templates/alerts.yaml reads this; it is not a values file.
# PREFIX is --stats-namespace, SELECTOR picks this release's servers, and $name is a value of that alert.
# Every server reads the same store, so a rule about it takes the max and never the sum.

queueGrowing:
  severity: warning
  summary: "The pool {{ $labels.pool }} has {{ $value }} runs waiting, and is not catching up."
  expr: |
    max by (pool) (PREFIX_runs_unfinished{SELECTOR, state="queued"}) > $runs
    unless
    max by (pool) (PREFIX_runs_unfinished{SELECTOR, state="queued"})
      < max by (pool) (PREFIX_runs_unfinished{SELECTOR, state="queued"} offset 10m)

poolWithoutWorker:
  severity: critical
  summary: "The pool {{ $labels.pool }} has runs waiting, and no worker."
  expr: |
    max by (pool) (PREFIX_pool_has_worker{SELECTOR}) == 0
    and
    max by (pool) (PREFIX_runs_unfinished{SELECTOR, state="queued"}) > 0

reportsUndelivered:
  severity: warning
  summary: "Some {{ $labels.queue }} have waited {{ $value | humanizeDuration }} to be delivered."
  expr: max by (queue) (PREFIX_oldest_undelivered_seconds{SELECTOR}) > $seconds

redisFilling:
  severity: warning
  summary: "Redis has used {{ $value | humanizePercentage }} of its memory."
  expr: |
    max(PREFIX_redis_memory_used_bytes{SELECTOR})
      / (max(PREFIX_redis_memory_max_bytes{SELECTOR}) > 0 or vector($maxBytes) > 0)
      > $percent / 100

reloadFailed:
  severity: warning
  summary: "Servers that could not reload their config, and keep the old one: {{ $value }}."
  expr: count(PREFIX_config_last_reload_successful{SELECTOR} == 0)

stateRescued:
  severity: critical
  summary: "Landfall holds Terraform states that no backend has: {{ $value }}."
  expr: max(PREFIX_rescued_states{SELECTOR}) > 0

# The rules about the store have nothing to read then, and would fall silent.
unavailable:
  severity: critical
  summary: No server that can reach Redis is being scraped.
  expr: absent(PREFIX_redis_up{SELECTOR} == 1)
