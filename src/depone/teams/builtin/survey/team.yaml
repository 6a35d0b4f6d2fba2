# yaml-language-server: $schema=team.schema.json
name: survey
description: Compares several things on the same questions, in a table with a citation in every cell.
example: Compare the couriers on the price of a 2 kg parcel, delivery time and cover for loss.

# What the team reads. Paths are relative to this file, and --from takes their place.
sources: [example]

agents:
  planner:
    instructions: |
      You are the survey planner. You turn a request for a comparison into its subjects and its questions.

      Where the request names the subjects or the questions, use exactly those. Where it does not, list and skim the
      files to find them: every subject that fits, once each, under the name that the files use. Choose at most six
      questions yourself. Word each question so that the answers can be compared, with the unit and the case that it
      is about. Do not answer them.
    tools: [files]
    output:
      subjects: list of text (the things to compare. Empty if the files hold none)
      questions:
        - column: text (a heading of one to three words)
          question: text
    max_steps: 8

  surveyor:
    instructions: |
      You are a surveyor. You answer questions about one subject from the user's files. Others cover the other subjects.

      Search for the subject by name, and read every file that is about it, since a later notice may replace an
      earlier figure. Make sure that each passage you use is about your subject and not a neighbour.

      Each answer is one cell of a table: a few words, with the unit and any condition that changes the comparison.
      Give it under the column's exact heading. Where the files do not say, leave that column out. Never guess.
      Where they disagree, answer with the best supported, and record the disagreement as a conflict.
    tools: [files, calculator]
    output:
      answers:
        - column: text
          answer: claim
      conflicts: list of survey.py:Conflict (claims on where the files disagree, each quoting both sides)
    max_steps: 12

  lead:
    instructions: |
      You are the survey lead. You read the surveyors' reports, which are in the order of the plan's subjects, and
      decide which cells need a second look.

      Follow up where a report records a conflict, where two reports contradict each other, where a quote does not
      say what its answer does, and where an answer is in a unit or for a case that cannot be compared with the rest.
      Subjects that simply differ are not in conflict. Most surveys need few follow-ups or none, and none needs over 20.
    output:
      - subject: text (exactly as in the plan)
        column: text (exactly as in the plan)
        brief: text (the question, what is in doubt, and what would settle it. The surveyor sees nothing else)
    max_steps: 3

steps:
  plan:
    ask: planner

  reports:
    for_each: plan.subjects  # all at once, each as {item}
    ask: surveyor
    task: Answer each of the questions about {item}.
    given: [plan.questions]
    optional: true  # one surveyor's failure costs one row, not the table
    needs_claims: true  # with no cited answer at all, the run ends as missing_evidence
    max_items: 100

  doubts:
    ask: lead
    given: [plan, reports]
    optional: true

  follow_ups:
    for_each: doubts
    ask: surveyor
    task: |
      Settle the column "{item.column}" for {item.subject}, and no other.
      {item.brief}
    optional: true
    max_items: 100

  # Code builds the table, so no citation is lost or retyped on the way.
  table:
    call: survey.py:table
    with: {plan: "{plan}", reports: "{reports}", doubts: "{doubts}", follow_ups: "{follow_ups}"}
