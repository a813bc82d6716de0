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
