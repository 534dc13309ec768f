# How tasks run, and when `runner simulate` proposes one.

workflows:
  # A script has no prompts. Its role is for `on_failure`.
  roles: {script: general, dispatch-write: general, dispatch-readonly: explore}
  shell_code:
    shells: '(^|[ /])((ba|da|k|z)?sh( -\w*o \w+| -\S+)*|su( \S+)*) -[a-z]*c$'
    builtins: '^(eval( |$)|trap$)'
    remote: '^ssh( -\S+)* [^-]'
    submodules: '^git .*submodule .*foreach( --\S+)*$'
  on_failure: |
    The step {{ step }} of a task failed: {{ problem }}.
    {% if command %}

    $ {{ command | truncate(4000) }}
    {% endif %}
    {{ output }}

    {{ instructions }}
  failed_verify: |
    The work isn't done: its check failed, as {{ problem }}.

    $ {{ command | truncate(4000) }}
    {{ output }}

    Find the cause and put it right. Don't weaken the check.
  outcome: |
    <task name="{{ task }}">
    The user ran this task. {{ problem or "It succeeded." }}
    {{ answer | truncate(2000) }}
    </task>
  repeats:
    looking: '^(ls|pwd|cat|echo|printf|head|tail|wc|grep|rg|find|which|sleep|true|sed -n|nl|sort|git( -C \S+)? (status|diff|log|show|rev-parse|remote -v|ls-files|branch( -[avr]+| --show-current)*$))( |$)'
    subcommands: '^(git( -C \S+)?|gh \S+|(npm|pnpm|yarn|uv|bun)( run)?|cargo|go|make|just|docker( compose)?|kubectl) [a-z][\w:-]*'
    free_text: '^(-a?m|--message|--title|--body|--notes)$'
