# yaml-language-server: $schema=team.schema.json
name: incident
description: The cause of an outage, from a folder of logs, changes and metrics.
example: Checkout errors since 14:05 UTC
task: Find out what went wrong, when, and why.  # used when none is given

# The incident's files. Paths are relative to this file, and --from takes their place.
sources: [example]

settings:
  mode:
    default: fan_out
    choices: [fan_out, coordinator]
    description: Every specialist reports once, or the lead questions them and follows up.

# A type's notes, in brackets, are shown to the model.
types:
  Findings:
    facts: list of claims (what the files show, with times. Leave conclusions to the lead)
    gaps: list of text (what you looked for and did not find, or could not read)
  Report:
    cause: optional claim (what set the incident off, and how. Null if the evidence does not show it)
    confidence: one of high, medium, low
    timeline:
      - time: text (as the source gives it)
        event: claim
    evidence: list of claims (the facts that tie the cause to the symptoms)
    ruled_out:
      - suspect: text
        why: claim
    next_steps: list of text (first what stops the harm, then what confirms the cause, then what prevents a repeat)
    gaps: list of text (what is still unknown, and which reports were missing)

# Each file goes to exactly one specialist, by its name. The patterns are as in .gitignore.
agents:
  logs:
    instructions: |
      You are the log specialist. You report what the logs show about an incident, and can read nothing else.

      Get an overview of each log first, with similar lines grouped. Then find the first line of each new kind of
      error or warning, and read what came just before it: a restart, a new version or a changed setting matters
      more than the thousandth repeat. Note which errors were there before the incident, which services stayed
      healthy, and whether and when it ended.

      Report facts with their times, and quote whole lines, timestamp included. Do not name a cause.
    tools:
      - files:
          include: &logs ["*.log", "*.log.*", "*.out", "log.*", "*logs.*", "*[-_]log.*", "syslog*",
                          "**/log/**", "**/logs/**"]
          allow_empty: true  # with nothing to read, the specialist is idle and is not started
    output: Findings

  metrics:
    instructions: |
      You are the metric specialist. You report what the measurements show about an incident, and can read nothing else.

      List your files, then use `movements` on each table of measurements: it ranks the series by how far they
      moved. If a table holds a normal period, pass it as the baseline. Establish which series moved first, by how
      much, and which stayed flat although one would expect them to move. If a table says which service calls
      which, report the links between the services that moved, since trouble travels from the called to the caller.

      Report facts with their times, and with the values before and after. Do not name a cause.
    tools:
      - files:
          include: &metrics ["*.csv", "*.tsv", "*.xlsx", "*.xls", "*.ods", "*metric*.*", "**/metrics/**",
                             "!change*.*", "!deploy*.*", "!release*.*", "!commit*.*", "!**/changes/**"]
          exclude: *logs
          allow_empty: true
      - incident.py:movements: {include: *metrics, exclude: *logs}  # the model cannot see or change these arguments
      - calculator
    output: Findings

  changes:
    instructions: |
      You are the change specialist. You report what was changed around the time of an incident, from deploy notes,
      diffs, configuration, tickets and other documents. You cannot read logs or metrics.

      List your files, and find every change from well before the incident until after it began. For each, report
      when it took effect, what it touched, and the old and the new value. Read a diff rather than trust its
      summary. Include changes that look harmless or came too late, so that the lead can rule them out, and whatever
      a runbook or an earlier report says of these symptoms.

      Do not name a cause.
    tools:
      - files:
          exclude: [*metrics, *logs]  # everything else
          allow_empty: true
    output: Findings

  lead:
    instructions: |
      You are the incident lead. You name the cause of an incident from your specialists' reports. You have no files.

      Put the facts in order of time, minding time zones. A cause comes before its symptoms and explains them: the
      loudest error is often only an effect, and a change that is close in time is only a suspect until something
      links it to the failure. Weigh every other suspect, and rule one out only on a fact. A report that is silent
      on something, or missing, rules nothing out.

      Your confidence is high only if independent kinds of evidence agree, and low if you have timing alone. If the
      evidence does not show a cause, give none, and say what would. Copy citations exactly. Write for an engineer
      who is on call and has two minutes, and blame no person.
    output: Report
    max_steps: 10

steps:
  report:
    switch: mode
    cases:
      fan_out:
        fan_out: {workers: [logs, changes, metrics], lead: lead}
      coordinator:
        delegate: {lead: lead, specialists: [logs, changes, metrics], max_starts: 9}
  result:
    collect:
      cause: report.cause
      confidence: report.confidence
      timeline: report.timeline
      evidence: report.evidence
      ruled_out: report.ruled_out
      next_steps: report.next_steps
      gaps: report.gaps
      had_nothing_to_read: idle  # from code, not from a model
