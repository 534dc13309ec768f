# Which turns of the corpus were mechanical. Model-labelled from each turn's calls and its last reply,
# without its prompt, and before the classifier's rules were written.
#
# Mechanical: routine work with git, pull requests or tickets, running a named command, a direct look-up, or
# a small plain edit. A turn that diagnosed, designed, reviewed or wrote logic is not, nor is one that was
# cut off before it showed which it was.
#
# Every turn that could be classified is labelled: one with the user's words, whose first reply calls a tool.
# They are numbered from 1 in each file. No source repository is in both parts.

tuning:
  claude-code/cclog-01.jsonl.gz: {turns: 6, mechanical: []}
  claude-code/cclog-02.jsonl.gz: {turns: 6, mechanical: [1, 2, 3]}
  claude-code/cclog-04.jsonl.gz: {turns: 5, mechanical: [5]}
  claude-code/cclog-06.jsonl.gz: {turns: 5, mechanical: []}
  claude-code/cclog-07.jsonl.gz: {turns: 1, mechanical: []}
  claude-code/cclog-08.jsonl.gz: {turns: 2, mechanical: []}
  claude-code/cclog-image.jsonl.gz: {turns: 4, mechanical: []}
  claude-code/cclog-sub.agent-db734024.jsonl.gz: {turns: 1, mechanical: []}
  claude-code/ecli-01.jsonl.gz: {turns: 20, mechanical: [7, 9, 13]}
  claude-code/ecli-02.jsonl.gz: {turns: 13, mechanical: [6, 8]}
  claude-code/ecli-03.jsonl.gz: {turns: 16, mechanical: [5, 8, 9]}
  claude-code/ecli-04.jsonl.gz: {turns: 3, mechanical: []}
  claude-code/ecli-05.jsonl.gz: {turns: 3, mechanical: [3]}
  claude-code/ecli-06.jsonl.gz: {turns: 5, mechanical: [2, 3]}
  claude-code/ecli-07.jsonl.gz: {turns: 6, mechanical: [1]}
  claude-code/ecli-08.jsonl.gz: {turns: 4, mechanical: []}
  claude-code/ecli-09.jsonl.gz: {turns: 3, mechanical: []}
  claude-code/ecli-10.jsonl.gz: {turns: 5, mechanical: [4]}
  claude-code/ecli-11.jsonl.gz: {turns: 2, mechanical: []}
  claude-code/ecli-12.jsonl.gz: {turns: 2, mechanical: [2]}
  claude-code/ecli-image.jsonl.gz: {turns: 3, mechanical: []}
  claude-code/ecli-microcompact.jsonl.gz: {turns: 4, mechanical: [3]}
  claude-code/gitsync-01.jsonl.gz: {turns: 12, mechanical: []}
  claude-code/gitsync-02.jsonl.gz: {turns: 31, mechanical: [23]}
  claude-code/gitsync-03.jsonl.gz: {turns: 21, mechanical: [13, 16]}
  claude-code/gitsync-04.jsonl.gz: {turns: 12, mechanical: [2, 6, 10, 12]}
  claude-code/gitsync-05.jsonl.gz: {turns: 3, mechanical: []}
  claude-code/gitsync-06.jsonl.gz: {turns: 5, mechanical: [5]}
  claude-code/gitsync-07.jsonl.gz: {turns: 10, mechanical: [1, 4, 6, 7, 10]}
  claude-code/gitsync-08.jsonl.gz: {turns: 5, mechanical: [5]}
  claude-code/gitsync-09.jsonl.gz: {turns: 5, mechanical: [5]}
  claude-code/gitsync-10.jsonl.gz: {turns: 2, mechanical: [2]}
  claude-code/toy-cclog-teams.agent-a36efb2.jsonl.gz: {turns: 1, mechanical: []}
  claude-code/toy-cclog-teams.agent-a4ca752.jsonl.gz: {turns: 1, mechanical: []}
  claude-code/toy-cclog-teams.agent-a52886d.jsonl.gz: {turns: 1, mechanical: []}
  claude-code/toy-cclog-teams.agent-a6aa8ad.jsonl.gz: {turns: 1, mechanical: []}
  claude-code/toy-cclog-teams.agent-ab1e6e1.jsonl.gz: {turns: 1, mechanical: []}
  claude-code/toy-cclog-teams.agent-aef063b.jsonl.gz: {turns: 1, mechanical: []}
  claude-code/toy-cclog-teams.jsonl.gz: {turns: 2, mechanical: []}
  codex/gitsync-01.jsonl.gz: {turns: 35, mechanical: [11, 13, 20, 23, 29, 30]}
  codex/gitsync-02.jsonl.gz: {turns: 20, mechanical: []}
  codex/gitsync-03.jsonl.gz: {turns: 15, mechanical: []}
  codex/gitsync-05.jsonl.gz: {turns: 11, mechanical: [1, 3, 4, 5, 7, 8, 9, 10, 11]}
  codex/gitsync-06.jsonl.gz: {turns: 3, mechanical: []}
  codex/gitsync-07.jsonl.gz: {turns: 8, mechanical: [1, 2, 3, 4, 8]}
  codex/gitsync-08.jsonl.gz: {turns: 4, mechanical: []}
  codex/mise-01.jsonl.gz: {turns: 13, mechanical: [3]}
  codex/mise-02.jsonl.gz: {turns: 14, mechanical: [1, 4, 9]}
  codex/mise-03.jsonl.gz: {turns: 7, mechanical: [3]}
  codex/mise-04.jsonl.gz: {turns: 9, mechanical: [4]}
  codex/mise-05.jsonl.gz: {turns: 6, mechanical: []}
  codex/mise-06.jsonl.gz: {turns: 5, mechanical: []}
  codex/mise-07.jsonl.gz: {turns: 2, mechanical: []}
  codex/mise-08.jsonl.gz: {turns: 3, mechanical: []}
  codex/mise-09.jsonl.gz: {turns: 3, mechanical: []}
  gemini/toy-ecli-01.json.gz: {turns: 1, mechanical: [1]}

held-out:
  claude-code/authgo-01.jsonl.gz: {turns: 10, mechanical: [2, 5, 7, 9, 10]}
  claude-code/authgo-02.jsonl.gz: {turns: 4, mechanical: []}
  claude-code/authgo-03.jsonl.gz: {turns: 7, mechanical: [3, 5]}
  claude-code/authgo-04.jsonl.gz: {turns: 4, mechanical: [1, 4]}
  claude-code/skills-01.jsonl.gz: {turns: 38, mechanical: [12]}
  claude-code/skills-02.jsonl.gz: {turns: 7, mechanical: [2, 3, 4, 7]}
  claude-code/skills-03.jsonl.gz: {turns: 4, mechanical: [4]}
  claude-code/skills-04.jsonl.gz: {turns: 7, mechanical: [1]}
  claude-code/swarm-01.jsonl.gz: {turns: 8, mechanical: []}
  claude-code/swarm-02.jsonl.gz: {turns: 6, mechanical: [5]}
  claude-code/swarm-03.jsonl.gz: {turns: 8, mechanical: [8]}
  claude-code/swarm-04.jsonl.gz: {turns: 2, mechanical: []}
  claude-code/swarm-05.jsonl.gz: {turns: 3, mechanical: [3]}
  claude-code/swarm-06.jsonl.gz: {turns: 4, mechanical: []}
  claude-code/swarm-07.jsonl.gz: {turns: 1, mechanical: []}
  claude-code/swarm-08.jsonl.gz: {turns: 5, mechanical: []}
  claude-code/swarm-09.jsonl.gz: {turns: 5, mechanical: [5]}
  claude-code/swarm-10.jsonl.gz: {turns: 1, mechanical: []}
  codex/hk-01.jsonl.gz: {turns: 11, mechanical: [4, 10]}
  codex/hk-02.jsonl.gz: {turns: 3, mechanical: []}
  codex/hk-03.jsonl.gz: {turns: 4, mechanical: [4]}
  codex/hk-04.jsonl.gz: {turns: 2, mechanical: []}
  codex/skills-01.jsonl.gz: {turns: 54, mechanical: [6, 7, 8, 15, 26, 35, 38, 40, 41, 44, 46, 50, 52, 53, 54]}
  mini-swe-agent/astropy__astropy-8872.traj.json.gz: {turns: 1, mechanical: []}
  mini-swe-agent/django__django-11749.traj.json.gz: {turns: 1, mechanical: []}
  mini-swe-agent/django__django-12155.traj.json.gz: {turns: 1, mechanical: []}
  mini-swe-agent/django__django-13158.traj.json.gz: {turns: 1, mechanical: []}
  mini-swe-agent/django__django-13741.traj.json.gz: {turns: 1, mechanical: []}
  mini-swe-agent/django__django-14434.traj.json.gz: {turns: 1, mechanical: []}
  mini-swe-agent/django__django-14765.traj.json.gz: {turns: 1, mechanical: []}
  mini-swe-agent/django__django-14999.traj.json.gz: {turns: 1, mechanical: []}
  mini-swe-agent/django__django-15916.traj.json.gz: {turns: 1, mechanical: []}
  mini-swe-agent/pytest-dev__pytest-7490.traj.json.gz: {turns: 1, mechanical: []}
  mini-swe-agent/sphinx-doc__sphinx-10323.traj.json.gz: {turns: 1, mechanical: []}
  mini-swe-agent/sphinx-doc__sphinx-9281.traj.json.gz: {turns: 1, mechanical: []}
  openai-messages/swegym-openhands-5runs.json.gz: {turns: 10, mechanical: [2, 4, 6, 8]}
  opencode/swarm-01.json.gz: {turns: 1, mechanical: []}
  opencode/swarm-02.json.gz: {turns: 3, mechanical: []}
  opencode/swarm-03.json.gz: {turns: 1, mechanical: []}
  opencode/swarm-04.json.gz: {turns: 1, mechanical: []}
  pi/authgo-01.jsonl.gz: {turns: 13, mechanical: [3, 9]}
  pi/pimono-compaction.jsonl.gz: {turns: 38, mechanical: [2, 18, 23, 24, 25, 33]}
  swe-agent/pydicom-1458.traj.gz: {turns: 1, mechanical: []}
