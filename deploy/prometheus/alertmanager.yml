route:
  receiver: nobody
  # All alerts about one trunk or site make one notification, and so do all about the monitors themselves.
  group_by: [group]
  group_wait: 2s
  group_interval: 30s
  repeat_interval: 4h
  routes:
    # Where no call shows which end of a trunk failed, both ends collapse. That is one outage too.
    - matchers: ['alertname="CallscopeTrafficCollapsed"']
      receiver: pager
      group_by: [alertname]
      group_wait: 30s
    - matchers: ['severity="page"']
      receiver: pager
    - matchers: ['severity="warning"']
      receiver: tickets
      group_wait: 1m
      group_interval: 10m
    - matchers: ['alertname="CallscopeWatchdog"']
      receiver: watchdog
      repeat_interval: 1m

# Nothing is sent until you fill these in. docs/alerts.md shows how, and how to test them.
receivers:
  - name: pager
    # webhook_configs: [{url: "https://pager.example.net/hook"}]
  - name: tickets
  - name: watchdog
  - name: nobody

inhibit_rules:
  - source_matchers: ['severity="page"', 'group!=""', 'alertname!="CallscopeTestCallBad"']
    target_matchers: ['severity="warning"']
    equal: [group]
  # Every group goes quiet when the monitor goes deaf.
  - source_matchers: ['alertname="CallscopeTapSilent"']
    target_matchers: ['alertname="CallscopeTrafficCollapsed"']
  - source_matchers: ['alertname="CallscopeAudioUnseen"']
    target_matchers: ['alertname="CallscopeCaptureIncomplete"']
    equal: [instance, doubt]
  # A test call over a trunk that has already paged is no news.
  - source_matchers: ['alertname=~"CallscopeGroup(Bad|WithoutAudio)"']
    target_matchers: ['alertname="CallscopeTestCallBad"']
    equal: [group]
