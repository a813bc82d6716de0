-- Version 2. The tables stay as they are, but their values have fields that version 1 would drop.
-- So the functions with which a process of version 1 begins and writes now refuse it.

-- A transaction that has read any stream's state ends before this one does. Any other sees the new functions.
lock table entries in access exclusive mode;

alter function enter rename to enter_v2;
alter function apply rename to apply_v2;

-- To version 1, this SQLSTATE means that the store has failed.
create function refuse_old_process() returns void language plpgsql as $$
begin
	raise undefined_function using message = 'the schema has a newer version than this process reads; upgrade streambed';
end $$;

create function enter(idle_ms bigint, out clock timestamptz, out replicated boolean, out horizon bigint) language plpgsql :planned as $$
begin
	perform refuse_old_process();
end $$;

create function apply(boolean[], integer[], boolean[], bytea[], bytea[], bytea[], bytea[], bytea[], integer[], boolean[], bytea[], bytea[], bytea[], bytea[])
returns boolean[] language plpgsql :planned as $$
begin
	perform refuse_old_process();
end $$;

-- The store's epoch. A failover or a restore of files gives another start time, and a restore of a dump another file.
create function epoch() returns bigint language plpgsql stable :planned as $$
begin
	return hashtextextended(extract(epoch from pg_postmaster_start_time()) || ' ' || pg_relation_filepath('entries'), 0);
end $$;

-- A row for each of the first segments in [lo, hi) of each stream, or one with none, and in each the stream's stamp and head.
-- A large segment is left out.
create function news(ids bytea[], head_keys bytea[], los bytea[], his bytea[], most integer, largest integer)
returns table (place bigint, stamp bytea, xid bigint, head bytea, segment_key bytea, segment bytea) language plpgsql stable :planned as $$
begin
	perform require_primary();
	return query select c.n, s.stamp, s.xid::text::bigint, h.value, e.key, case when octet_length(e.value) <= largest then e.value end
		from unnest(ids, head_keys, los, his) with ordinality c (id, head_key, lo, hi, n),
		lateral (select r.stamp, r.xid from streams r where r.stream = c.id limit 1) s,
		lateral (select r.value from entries r where r.stream = c.id and r.key = c.head_key limit 1) h
		left join lateral (select r.key, r.value from entries r where r.stream = c.id and r.key >= c.lo and r.key < c.hi order by r.key limit most) e on true;
end $$;
