{{/* Takes (list WORD NAMES). Offers the name that shares most of its pairs of letters with the word, if over half. */}}
{{- define "stallwatch.didYouMean" -}}
{{- $word := first . | trim | lower }}
{{- $best := "" }}
{{- $bestScore := 50 }}
{{- range $name := last . }}
{{- $shared := 0 }}
{{- range $at := until (len $word | add -1 | max 0 | int) }}
{{- if contains (substr $at (add $at 2 | int) $word) (lower $name) }}{{ $shared = add1 $shared }}{{ end }}
{{- end }}
{{- $score := div (mul $shared 100) (max (len $word) (len $name)) }}
{{- if gt $score $bestScore }}{{ $best = $name }}{{ $bestScore = $score }}{{ end }}
{{- end }}
{{- with $best }}did you mean {{ . }}? {{ end }}
{{- end }}
